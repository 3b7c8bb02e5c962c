/* The support code that every host program needs. */
#include <sched.h>

#include "support.h"

/* The linker gathers here one function for each `declare` directive at file scope. */
extern void (*__start_hc_at_start[])(void) __attribute__((weak)) HIDDEN;
extern void (*__stop_hc_at_start[])(void) __attribute__((weak)) HIDDEN;

/* The first thing that `main` calls. */
HIDDEN void __hc_start(void)
{
    for (void (**function)(void) = __start_hc_at_start; function != __stop_hc_at_start; function++)
        (*function)();
}

/* `use_device`. What is not present keeps its host address. */
HIDDEN void *__hc_device(const void *host)
{
    void *device = hc_to_device("use_device", host);
    return device ? device : (void *)host;
}

/* A region takes its scalars from the host and gives them back there. Threads take turns at that, or
 * one would undo what another's region has added. */
HIDDEN void __hc_turn(int change)
{
    static char is_taken;
    static _Thread_local int depth;
    while (!depth && __atomic_test_and_set(&is_taken, __ATOMIC_ACQUIRE))
        sched_yield();
    if (!(depth += change))
        __atomic_clear(&is_taken, __ATOMIC_RELEASE);
}

/* A program that names this is linked so that the runtime knows the bounds of even its small blocks. */
HIDDEN void __hc_need_bounds(void) {}

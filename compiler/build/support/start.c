/* The start of the support code that is linked into every host program. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define HIDDEN __attribute__((visibility("hidden")))

void hc_construct(uint64_t key, uint64_t *words);
void hc_finish(void);

/* The linker gathers here one function for each `declare` directive at file scope. */
extern void (*__start_hc_at_start[])(void) __attribute__((weak)) HIDDEN;
extern void (*__stop_hc_at_start[])(void) __attribute__((weak)) HIDDEN;

/* The first thing that `main` calls. */
HIDDEN void __hc_start(void)
{
    for (void (**function)(void) = __start_hc_at_start; function != __stop_hc_at_start; function++)
        (*function)();
}

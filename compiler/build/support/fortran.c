/* What Fortran's host code calls: see modules/ of the Fortran front end. */
#include "support.h"

HIDDEN void __hc_begin(uint64_t id, uint64_t words) { hc_frame_begin(id, words); }
HIDDEN void __hc_end(uint64_t id) { hc_frame_end(id); }
HIDDEN void __hc_run(uint64_t key) { hc_construct(key, hc_frame_words()); }
HIDDEN void __hc_run_at_end(uint64_t key) { hc_frame_run_at_end(key); }

#define WORD(name, type)                                                                                       \
    HIDDEN void __hc_put_##name(uint64_t word, type value) { memcpy(hc_frame_words() + word, &value, sizeof value); } \
    HIDDEN type __hc_##name(uint64_t word)                                                                     \
    {                                                                                                          \
        type value;                                                                                            \
        return memcpy(&value, hc_frame_words() + word, sizeof value), value;                                   \
    }
WORD(integer, uint64_t)
WORD(single, float)
WORD(double, double)

HIDDEN void *__hc_address(void *variable) { return variable; }
HIDDEN void *__hc_host_address(void *address) { return address; }
HIDDEN void *hc_on_device_(void *variable) { return __hc_device(variable); }
/* Whether the device has a copy of its own. */
HIDDEN int __hc_is_mapped(void *array, size_t bytes) { return __hc_device(array) != array; }
HIDDEN _Bool __hc_is_present(uint64_t word) { return hc_is_held("present", (void *)hc_frame_words()[word]); }
HIDDEN void __hc_delete_when_freed(uint64_t word) { hc_delete_when_freed((void *)hc_frame_words()[word]); }

/* A Fortran main program calls this first. */
WEAK void __real__gfortran_set_options(int, int *);
HIDDEN void __wrap__gfortran_set_options(int count, int *options)
{
    __real__gfortran_set_options(count, options);
    __hc_start();
}

/* gfortran's clocks. None takes more than seven arguments. */
#define FORTRAN_CLOCK(result, name) \
    CLOCK(result, _gfortran_##name, (void *a, void *b, void *c, void *d, void *e, void *f, void *g), (a, b, c, d, e, f, g))
FORTRAN_CLOCK(void, cpu_time_4)
FORTRAN_CLOCK(void, cpu_time_8)
FORTRAN_CLOCK(void, system_clock_4)
FORTRAN_CLOCK(void, system_clock_8)
FORTRAN_CLOCK(void, date_and_time)
FORTRAN_CLOCK(void, second_sub)
FORTRAN_CLOCK(void, etime_sub)
FORTRAN_CLOCK(void, dtime_sub)
FORTRAN_CLOCK(void, itime_i4)
FORTRAN_CLOCK(float, second)
FORTRAN_CLOCK(float, secnds)
FORTRAN_CLOCK(float, etime)
FORTRAN_CLOCK(float, dtime)
FORTRAN_CLOCK(int64_t, time_func)
FORTRAN_CLOCK(int64_t, time8_func)
FORTRAN_CLOCK(int64_t, mclock)
FORTRAN_CLOCK(int64_t, mclock8)

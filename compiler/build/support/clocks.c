/* The clocks of C, C++ and OpenMP. */
#include <time.h>

#include "support.h"

CLOCK(clock_t, clock, (void), ())
CLOCK(int, clock_gettime, (clockid_t which, void *now), (which, now))
CLOCK(int, ftime, (void *now), (now))
CLOCK(int, getrusage, (int who, void *usage), (who, usage))
CLOCK(int, gettimeofday, (void *now, void *zone), (now, zone))
CLOCK(time_t, time, (time_t *now), (now))
CLOCK(clock_t, times, (void *usage), (usage))
/* `now` of C++'s steady_clock and system_clock. */
CLOCK(long, _ZNSt6chrono3_V212steady_clock3nowEv, (void), ())
CLOCK(long, _ZNSt6chrono3_V212system_clock3nowEv, (void), ())
CLOCK(int, timespec_get, (void *now, int base), (now, base))

WEAK double omp_get_wtime(void)
{
    struct timespec now;
    hc_finish();
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + 1e-9 * now.tv_nsec;
}


/* A clock read first finishes all the work that the program has issued. The linker sends the
 * user's calls here, for each clock that has a WRAP_ macro. */
#include <time.h>

#define WRAP(result, name, parameters, arguments) \
    result __real_##name parameters;              \
    HIDDEN result __wrap_##name parameters        \
    {                                             \
        hc_finish();                              \
        return __real_##name arguments;           \
    }

#ifdef WRAP_clock
WRAP(clock_t, clock, (void), ())
#endif
#ifdef WRAP_clock_gettime
WRAP(int, clock_gettime, (clockid_t which, void *now), (which, now))
#endif
#ifdef WRAP_ftime
WRAP(int, ftime, (void *now), (now))
#endif
#ifdef WRAP_getrusage
WRAP(int, getrusage, (int who, void *usage), (who, usage))
#endif
#ifdef WRAP_gettimeofday
WRAP(int, gettimeofday, (void *now, void *zone), (now, zone))
#endif
#ifdef WRAP_time
WRAP(time_t, time, (time_t *now), (now))
#endif
#ifdef WRAP_times
WRAP(clock_t, times, (void *usage), (usage))
#endif
/* `now` of C++'s steady_clock and system_clock. */
#ifdef WRAP__ZNSt6chrono3_V212steady_clock3nowEv
WRAP(long, _ZNSt6chrono3_V212steady_clock3nowEv, (void), ())
#endif
#ifdef WRAP__ZNSt6chrono3_V212system_clock3nowEv
WRAP(long, _ZNSt6chrono3_V212system_clock3nowEv, (void), ())
#endif
#ifdef WRAP_timespec_get
WRAP(int, timespec_get, (void *now, int base), (now, base))
#endif

__attribute__((weak)) double omp_get_wtime(void)
{
    struct timespec now;
    hc_finish();
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + 1e-9 * now.tv_nsec;
}

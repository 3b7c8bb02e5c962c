/* Scalars that a region changes come back whenever the host can see them. */
#include <math.h>

#include "check.h"

#define N 200
static double a[N];
double global_sum;
static int calls, i;
static int watched, *const watcher = &watched;

static void accumulate(void)
{
    static long running = 5;
#pragma acc kernels
    for (i = 0; i < N; i++) {
        global_sum += floor(a[i] * 64);
        running += i;
    }
#pragma acc serial
    calls++, watched = calls * 2;
    if (calls == 2)
        printf("%ld\n", running);
}

static float largest(const double *values, int n)
{
    float best = -1;
#pragma acc parallel loop copyin(values[:n])
    for (int k = 0; k < n; k++)
        if (values[k] > best)
            best = values[k];
    return best;
}

int main(int argc, char **argv)
{
    for (int k = 0; k < N; k++)
        a[k] = noise(k);
    accumulate();
    accumulate();
    printf("%g %d %d %a\n", global_sum, calls, *watcher, largest(a, N));

    double last, t, maybe = -1, *seen = &t;
    _Bool any = 0;
    char small = 0;
    int carried = 0;
    for (int round = 0; round < 3; round++) {
        printf("%d\n", carried);
#pragma acc parallel loop
        for (int k = 0; k < N; k++) {
            t = a[k] * 2;
            last = t + k;
            if (k == 17 + 1000 * round)
                maybe = t;
            any = any || t > 1.9;
            small |= k & 5;
            carried += k;
        }
    }
    printf("%a %a %a %d %d\n", last, *seen, maybe, any, small);

    /* With a false condition the host runs the statement itself. */
    for (int on_device = 0; on_device < 2; on_device++) {
        int count = 0;
#pragma acc data copy(a) if(on_device)
#pragma acc parallel loop reduction(+:count) if(on_device)
        for (int k = 0; k < N; k++)
            count += (a[k] += 0.25) > 1;
        printf("%d\n", count);
    }

    /* Pointers that swap inside a region. */
    double *from = noisy(N, 1), *to = noisy(N, 2), *swap;
#pragma acc kernels copy(from[0:N], to[0:N])
    for (int step = 0; step < 3; step++) {
        for (int k = 1; k < N - 1; k++)
            to[k] = from[k - 1] + from[k + 1];
        swap = from, from = to, to = swap;
    }
    show_bytes("from", from, N * sizeof *from);

    if (argc > 5)
#pragma acc parallel loop
        for (int k = 0; k < N; k++)
            a[k] = 0;
    else
        puts("the else stays with its if");
    return 0;
}

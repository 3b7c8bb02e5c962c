/* A string in three rotating buffers, of fourth order, driven at one end. */
#include "solver.h"

int main(void)
{
    long n = (long)NX * NY;
    double *before = malloc(8 * n), *now = malloc(8 * n), *after = malloc(8 * n);
    for (long i = 0; i < n; i++)
        before[i] = now[i] = noise(i), after[i] = 0;
#pragma acc data copy(before[:n], now[:n], after[:n])
    {
        double start = seconds();
        for (int t = 0; t < STEPS; t++) {
#pragma acc parallel loop
            for (long i = 2; i < n - 2; i++)
                after[i] = 2 * now[i] - before[i]
                    + 0.02 * (16 * (now[i - 1] + now[i + 1]) - now[i - 2] - now[i + 2] - 30 * now[i]);
            double drive = 1.0 / (1 + t);
#pragma acc serial present(after[:n])
            after[1] = drive;
            double *oldest = before;
            before = now, now = after, after = oldest;
        }
        print_time(start, STEPS, n);
    }
    print_hash(now, 8 * n);
    print_hash(before, 8 * n);
}

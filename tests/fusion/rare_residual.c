/* The residual has a loop of its own, which runs at every EVERYth step. */
#include "solver.h"

#ifndef EVERY
#define EVERY 10
#endif

int main(void)
{
    double (*a)[NX] = malloc(NY * sizeof *a), (*b)[NX] = malloc(NY * sizeof *b), error = 1;
    for (int j = 0; j < NY; j++)
        for (int i = 0; i < NX; i++)
            a[j][i] = b[j][i] = noise((size_t)j * NX + i);
    int step = 0;
#pragma acc data copy(a[:NY], b[:NY])
    {
        double start = seconds();
        while (step < 2 * STEPS && error > 1e-12) {
#pragma acc parallel loop gang
            for (int j = 1; j < NY - 1; j++)
#pragma acc loop vector
                for (int i = 1; i < NX - 1; i++)
                    b[j][i] = 0.25 * (a[j][i - 1] + a[j][i + 1] + a[j - 1][i] + a[j + 1][i]);
            if (++step % EVERY == 0) {
                error = 0;
#pragma acc parallel loop collapse(2) reduction(max:error)
                for (int j = 1; j < NY - 1; j++)
                    for (int i = 1; i < NX - 1; i++) {
                        double change = fabs(b[j][i] - a[j][i]);
                        if (change > error)
                            error = change;
                    }
            }
            double (*old)[NX] = a;
            a = b;
            b = old;
        }
        print_time(start, step, (size_t)NX * NY);
    }
    printf("%d %.17g\n", step, error);
    print_hash(a, NY * sizeof *a);
    print_hash(b, NY * sizeof *b);
}

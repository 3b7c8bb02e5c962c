/* Heat on a torus: one axis wraps by a remainder, and the other through ghost rows. */
#include "solver.h"

int main(void)
{
    double (*a)[NX] = calloc(NY + 2, sizeof *a), (*b)[NX] = calloc(NY + 2, sizeof *b);
    for (int j = 1; j <= NY; j++)
        for (int i = 0; i < NX; i++)
            a[j][i] = noise((size_t)j * NX + i);
#pragma acc data copy(a[:NY + 2], b[:NY + 2])
    {
        double start = seconds();
        for (int t = 0; t < STEPS; t++) {
#pragma acc parallel loop
            for (int i = 0; i < NX; i++) {
                a[0][i] = a[NY][i];
                a[NY + 1][i] = a[1][i];
            }
#pragma acc parallel loop collapse(2)
            for (int j = 1; j <= NY; j++)
                for (int i = 0; i < NX; i++)
                    b[j][i] = 0.25 * (a[j][(i + 1) % NX] + a[j][(i + NX - 1) % NX] + a[j - 1][i] + a[j + 1][i]);
            double (*old)[NX] = a;
            a = b;
            b = old;
        }
        print_time(start, STEPS, (size_t)NX * NY);
    }
    print_hash(a, (NY + 2) * sizeof *a);
    print_hash(b, (NY + 2) * sizeof *b);
}

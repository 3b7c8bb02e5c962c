/* The weight changes every few steps, at no fixed interval, so running ahead is always in vain. */
#include "solver.h"

static double a[NY][NX], b[NY][NX];

int main(void)
{
    for (int j = 0; j < NY; j++)
        for (int i = 0; i < NX; i++)
            a[j][i] = noise((size_t)j * NX + i);
    double weight = 0.25, change = 0;
#pragma acc data copy(a) create(b)
    for (int t = 0; t < 600; t++) {
        change = 0;
#pragma acc parallel loop reduction(max:change)
        for (int j = 1; j < NY - 1; j++)
            for (int i = 1; i < NX - 1; i++) {
                b[j][i] = weight * (a[j][i - 1] + a[j][i + 1] + a[j - 1][i] + a[j + 1][i]);
                change = fmax(change, fabs(b[j][i] - a[j][i]));
            }
#pragma acc parallel loop
        for (int j = 1; j < NY - 1; j++)
            for (int i = 1; i < NX - 1; i++)
                a[j][i] = b[j][i];
        if (noise(t) < 0.3)
            weight = 0.25 - 1e-3 * change;
    }
    printf("%.17g\n", change);
    print_hash(a, sizeof a);
}

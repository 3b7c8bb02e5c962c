/* The host reads a row at regular steps, and later also the scratch array, or changes the row. */
#include "solver.h"

#define INTERIOR for (int j = 1; j < NY - 1; j++) for (int i = 1; i < NX - 1; i++)
#define MEAN 0.25 * (u[j][i - 1] + u[j][i + 1] + u[j - 1][i] + u[j + 1][i])

static double u[NY][NX], next[NY][NX];

static void plain_step(void)
{
#pragma acc kernels present(u, next)
    {
        INTERIOR next[j][i] = MEAN;
        INTERIOR u[j][i] = next[j][i];
    }
}

static double step_with_change(void)
{
    double change = 0;
#pragma acc kernels present(u, next)
    {
        INTERIOR next[j][i] = MEAN, change = fmax(change, fabs(next[j][i] - u[j][i]));
        INTERIOR u[j][i] = next[j][i];
    }
    return change;
}

int main(void)
{
    for (int at = 0; at < NX * NY; at++)
        u[at / NX][at % NX] = noise(at);
#pragma acc data copy(u, next)
    for (int wants_change = 0; wants_change < 2; wants_change++)
        for (int t = 1; t <= 88; t++) {
            double change = wants_change ? step_with_change() : (plain_step(), 0);
            if (t % 11)
                continue;
#pragma acc update host(u[NY / 2:1][:NX])
            printf("%d %a %a\n", t, change, u[NY / 2][7]);
            if (t == 55) {
                u[NY / 2][7] += 1;
#pragma acc update device(u[NY / 2:1][:NX])
            }
            if (t == 77) {
#pragma acc update host(next[3:1][:NX])
                printf("%a\n", next[3][7]);
            }
        }
    print_hash(u, sizeof u);
    print_hash(next, sizeof next);
}

/* Red-black sweeps whose colour comes from the step's number. Only the first kernel asks nothing else of that. */
#include "solver.h"

static double u[NY][NX], v[NY][NX];

int main(void)
{
    for (int j = 0; j < NY; j++)
        for (int i = 0; i < NX; i++)
            u[j][i] = v[j][i] = noise(j * NX + i);
#pragma acc data copy(u, v)
    {
        for (int t = -7; t < STEPS; t++)
#pragma acc parallel loop collapse(2)
            for (int j = 1; j < NY - 1; j++)
                for (int i = 1; i < NX - 1; i++) {
                    int sum = i + j - t;
                    if (sum % 2 == 0)
                        u[j][i] = 0.25 * (u[j][i - 1] + u[j][i + 1] + u[j - 1][i] + u[j + 1][i]);
                }
        for (int t = 0; t < 9; t++) {
#pragma acc parallel loop collapse(2)
            for (int j = 0; j < NY; j++)
                for (int i = 0; i < NX; i++)
                    if ((i - t) % 2 == 1)
                        v[j][i] += 1;
#pragma acc parallel loop collapse(2)
            for (int j = 0; j < NY; j++)
                for (int i = 0; i < NX; i++) {
                    int sum = j + t;
                    if (sum & 1)
                        v[j][i] += sum;
                }
        }
    }
    print_hash(u, sizeof u);
    print_hash(v, sizeof v);
}

/* A box of 27 points as short loops over a table of weights, with a residual and copy-back. */
#include "solver.h"

int main(void)
{
    double (*a)[NY][NX] = malloc(NZ * sizeof *a), (*b)[NY][NX] = malloc(NZ * sizeof *b);
    double weight[3][3][3], error = 1;
    size_t cells = (size_t)NX * NY * NZ;
    for (size_t at = 0; at < cells; at++)
        ((double *)a)[at] = noise(at);
    for (int at = 0; at < 27; at++)
        ((double *)weight)[at] = (0.5 + noise(at)) / 28;
    int step = 0;
#pragma acc data copy(a[:NZ]) create(b[:NZ]) copyin(weight)
    {
        double start = seconds();
        for (; step < STEPS / 2 && error > 0; step++) {
            error = 0;
#pragma acc parallel loop collapse(3) reduction(max:error)
            for (int k = 1; k < NZ - 1; k++)
                for (int j = 1; j < NY - 1; j++)
                    for (int i = 1; i < NX - 1; i++) {
                        double sum = 0;
                        for (int z = -1; z <= 1; z++)
                            for (int y = -1; y <= 1; y++)
                                for (int x = -1; x <= 1; x++)
                                    sum += weight[z + 1][y + 1][x + 1] * a[k + z][j + y][i + x];
                        b[k][j][i] = sum;
                        error = fmax(error, fabs(sum - a[k][j][i]));
                    }
#pragma acc parallel loop collapse(3)
            for (int k = 1; k < NZ - 1; k++)
                for (int j = 1; j < NY - 1; j++)
                    for (int i = 1; i < NX - 1; i++)
                        a[k][j][i] = b[k][j][i];
        }
        print_time(start, step, cells);
    }
    printf("%d %.17g\n", step, error);
    print_hash(a, 8 * cells);
}

/* The time loop lies inside the region, makes two sweeps a turn, and walks down the columns. */
#include "solver.h"

static void relax(int turns, int rows, int columns, double a[rows][columns], double b[rows][columns])
{
#pragma acc kernels present(a, b)
    for (int t = 0; t < turns; t++) {
        for (int i = 1; i < columns - 1; i++)
            for (int j = 1; j < rows - 1; j++)
                b[j][i] = 0.2 * (a[j][i] + a[j][i - 1] + a[j][1 + i] + a[1 + j][i] + a[j - 1][i]);
        for (int i = 1; i < columns - 1; i++)
            for (int j = 1; j < rows - 1; j++)
                a[j][i] = 0.2 * (b[j][i] + b[j][i - 1] + b[j][1 + i] + b[1 + j][i] + b[j - 1][i]);
    }
}

int main(void)
{
    double (*a)[NX] = malloc(NY * sizeof *a), (*b)[NX] = malloc(NY * sizeof *b);
    for (int j = 0; j < NY; j++)
        for (int i = 0; i < NX; i++)
            a[j][i] = noise((size_t)j * NX + i), b[j][i] = 1 - a[j][i];
#pragma acc data copy(a[:NY], b[:NY])
    {
        double start = seconds();
        relax(STEPS / 2, NY, NX, a, b);
        print_time(start, STEPS / 2 * 2, (size_t)NX * NY);
    }
    print_hash(a, NY * sizeof *a);
    print_hash(b, NY * sizeof *b);
}

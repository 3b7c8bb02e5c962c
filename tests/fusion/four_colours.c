/* Red-black relaxation as four sweeps, each over every other row and column. */
#include "solver.h"

static double u[NY][NX], f[NY][NX];

static void sweep(int first_row, int first_column)
{
#pragma acc parallel loop collapse(2) present(u, f)
    for (int j = first_row; j < NY - 1; j += 2)
        for (int i = first_column; i < NX - 1; i += 2)
            u[j][i] = 0.25 * (u[j][i - 1] + u[j][i + 1] + u[j - 1][i] + u[j + 1][i] + f[j][i]);
}

int main(void)
{
    for (int j = 0; j < NY; j++)
        for (int i = 0; i < NX; i++)
            u[j][i] = noise(j * NX + i), f[j][i] = noise(3 * (j * NX + i)) / 64;
    /* A colour's count depends on the row, of which there is none. */
    for (int colour = 0, rows = atoi("0"); colour < 2; colour++)
#pragma acc parallel loop copy(u[:2])
        for (long j = 3; j < rows; j++)
            for (long i = 3 + (colour + j) % 2; i < rows; i += 2)
                u[j][i] = 1;
#pragma acc data copy(u) copyin(f)
    {
        double start = seconds();
        for (int t = 0; t < STEPS; t++)
            sweep(1, 1), sweep(2, 2), sweep(1, 2), sweep(2, 1);
        print_time(start, STEPS, (size_t)NX * NY);
    }
    print_hash(u, sizeof u);
}

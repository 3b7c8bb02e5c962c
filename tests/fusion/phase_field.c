/* Cahn and Hilliard's equation in a periodic box. Only flat loops read the depth of the well. */
#include "solver.h"

#define N 128
#define CELLS (N * N * N)
#define AT(k, j, i) (((k) * N + (j)) * N + (i))
#define UP(i) (i == N - 1 ? 0 : i + 1)
#define DOWN(i) (i == 0 ? N - 1 : i - 1)

static double phase[CELLS], depth[CELLS], potential[CELLS], curvature[CELLS];

static void laplacian(const double *a)
{
#pragma acc parallel loop collapse(3) present(a[0:CELLS], curvature)
    for (int k = 0; k < N; k++)
        for (int j = 0; j < N; j++)
            for (int i = 0; i < N; i++)
                curvature[AT(k, j, i)] = a[AT(k, j, UP(i))] + a[AT(k, j, DOWN(i))] + a[AT(k, UP(j), i)] + a[AT(k, DOWN(j), i)]
                                         + a[AT(UP(k), j, i)] + a[AT(DOWN(k), j, i)] - 6 * a[AT(k, j, i)];
}

int main(void)
{
    for (int c = 0; c < CELLS; c++) {
        phase[c] = 0.1 * noise(c) - 0.05;
        depth[c] = 1 + 0.1 * noise(CELLS + c);
    }
#pragma acc data copy(phase) copyin(depth) create(potential, curvature)
    for (int step = 0; step < 2; step++) {
        laplacian(phase);
#pragma acc parallel loop
        for (int c = 0; c < CELLS; c++)
            potential[c] = depth[c] * phase[c] * (phase[c] * phase[c] - 1) - 0.5 * curvature[c];
        laplacian(potential);
#pragma acc parallel loop
        for (int c = 0; c < CELLS; c++)
            phase[c] += 0.005 * curvature[c];
    }
    print_hash(phase, sizeof phase);
}

/* Steady heat in a plate with a hot pipe, a cold pipe and a warm edge, by Jacobi iteration.
 * Each `update self` gives the dashboard a snapshot to play back. */
#include <math.h>
#include <stdio.h>

#ifndef NX
#define NX 384
#endif
#ifndef NY
#define NY 256
#endif
#ifndef STEPS
#define STEPS 20000
#endif
#ifndef TOL
#define TOL 2e-3
#endif

static double T[NY][NX], next[NY][NX], heat[NY][NX];

static double bump(int j, int i, double y, double x, double radius)
{
    double dy = (j - y * NY) / (radius * NY), dx = (i - x * NX) / (radius * NY);
    return exp(-dx * dx - dy * dy);
}

int main(void)
{
    for (int j = 0; j < NY; j++)
        for (int i = 0; i < NX; i++)
            heat[j][i] = 0.2 * bump(j, i, 0.35, 0.3, 0.05) - 0.1 * bump(j, i, 0.6, 0.68, 0.06);
    for (int i = 0; i < NX; i++)
        T[NY - 1][i] = 40 * sin(M_PI * i / (NX - 1));

    double residual = 1;
    int step = 0;

#pragma acc data copy(T) create(next) copyin(heat)
    while (residual > TOL && step < STEPS) {
        residual = 0;

#pragma acc parallel loop collapse(2) reduction(max:residual)
        for (int j = 1; j < NY - 1; j++)
            for (int i = 1; i < NX - 1; i++) {
                next[j][i] = 0.25 * (T[j][i - 1] + T[j][i + 1] + T[j - 1][i] + T[j + 1][i] + heat[j][i]);
                residual = fmax(residual, fabs(next[j][i] - T[j][i]));
            }

#pragma acc parallel loop collapse(2)
        for (int j = 1; j < NY - 1; j++)
            for (int i = 1; i < NX - 1; i++)
                T[j][i] = next[j][i];

        if (++step % 250 == 0) {
#pragma acc update self(T)
            printf("step %5d  residual %.6e  centre %.6f\n", step, residual, T[NY / 2][NX / 2]);
        }
    }

    printf("%d steps, residual %.6e\n", step, residual);
    return 0;
}

/* Poisson's equation in flat arrays: a sweep in a function, swapped pointers, and a norm at each step. */
#include "solver.h"

static double sweep(int nx, int ny, double h2, const double *restrict u, double *restrict next,
                    const double *restrict f)
{
    double norm = 0;
#pragma acc parallel loop collapse(2) reduction(+:norm) present(u, next, f)
    for (int j = 1; j <= ny; j++)
        for (int i = 1; i <= nx; i++) {
            int at = j * (nx + 2) + i;
            next[at] = (u[at - 1] + u[at + 1] + u[at - (nx + 2)] + u[at + (nx + 2)] - h2 * f[at]) / 4.0;
            norm += (next[at] - u[at]) * (next[at] - u[at]);
        }
    return sqrt(norm);
}

int main(void)
{
    size_t cells = (size_t)(NX + 2) * (NY + 2);
    double *u = malloc(8 * cells), *next = malloc(8 * cells), *f = malloc(8 * cells), norm = 1;
    for (size_t at = 0; at < cells; at++)
        u[at] = noise(at), next[at] = noise(at + 7), f[at] = noise(3 * at);
    double all_norms = 0;
    int step = 0;
#pragma acc enter data copyin(u[:cells], next[:cells], f[:cells])
    double start = seconds();
    for (; step < STEPS && norm > 1e-12; step++) {
        all_norms += norm = sweep(NX, NY, 0.01, u, next, f);
        double *old = u;
        u = next;
        next = old;
    }
    print_time(start, step, cells);
#pragma acc exit data copyout(u[:cells], next[:cells]) delete(f[:cells])
    printf("%d %.9g %.9g\n", step, norm, all_norms);
    print_hash(u, 8 * cells);
    print_hash(next, 8 * cells);
}

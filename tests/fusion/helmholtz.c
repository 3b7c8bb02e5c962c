/* The copy comes first and is flat, each cell divides, and the residual is a sum. */
#include "solver.h"

int main(void)
{
    int n = NX, m = NY, step = 0;
    size_t cells = (size_t)n * m;
    double *u = calloc(cells, 8), *old = calloc(cells, 8), *f = malloc(8 * cells), error = 1;
    double dx = 2.0 / (n - 1), dy = 2.0 / (m - 1), ax = 1 / (dx * dx), ay = 1 / (dy * dy);
    double b = -2 * ax - 2 * ay - 0.05, omega = 0.9;
    for (size_t at = 0; at < cells; at++)
        f[at] = noise(at);
#pragma acc data copy(u[:cells]) copyin(f[:cells]) create(old[:cells])
    {
        double start = seconds();
        for (; step < STEPS && error > 1e-30; step++) {
            error = 0;
#pragma acc parallel loop
            for (size_t at = 0; at < cells; at++)
                old[at] = u[at];
#pragma acc parallel loop collapse(2) reduction(+:error)
            for (int j = 1; j < m - 1; j++)
                for (int i = 1; i < n - 1; i++) {
                    double residual = (ax * (old[j * n + i - 1] + old[j * n + i + 1])
                                       + ay * (old[(j - 1) * n + i] + old[(j + 1) * n + i])
                                       + b * old[j * n + i] - f[j * n + i]) / b;
                    u[j * n + i] = old[j * n + i] - omega * residual;
                    error += residual * residual;
                }
            error = sqrt(error) / cells;
        }
        print_time(start, step, cells);
    }
    printf("%d %.9g\n", step, error);
    print_hash(u, 8 * cells);
}

/* A grid that lives on the device alone, of any size. Each step adds exactly 1 to a paraboloid, so
 * the solution is known wherever the rim has not been felt yet. */
#include "solver.h"

#define HEIGHT(j, i) ((float)(((j) % 1024) * ((j) % 1024) + ((i) % 1024) * ((i) % 1024)))

int main(void)
{
    const long nx = NX, ny = NY, cells = nx * ny, steps = STEPS / 3;
    float *a = malloc(cells * sizeof *a), *b = malloc(cells * sizeof *b);
    long checked = 0, wrong = 0;
#pragma acc data create(a[:cells], b[:cells])
    {
#pragma acc parallel loop collapse(2)
        for (long j = 0; j < ny; j++)
            for (long i = 0; i < nx; i++)
                a[j * nx + i] = b[j * nx + i] = HEIGHT(j, i);
        double start = seconds();
        for (int t = 0; t < steps; t++) {
#pragma acc parallel loop collapse(2) present(a[:cells], b[:cells])
            for (long j = 1; j < ny - 1; j++)
                for (long i = 1; i < nx - 1; i++)
                    b[j * nx + i] = 0.25f * (a[j * nx + i - 1] + a[j * nx + i + 1] + a[(j - 1) * nx + i] + a[(j + 1) * nx + i]);
            float *old = a;
            a = b;
            b = old;
        }
        print_time(start, steps, cells);
#pragma acc parallel loop collapse(2) reduction(+:checked, wrong) present(a[:cells])
        for (long j = steps; j < ny - steps; j++)
            for (long i = steps; i < nx - steps; i++)
                if (j % 1024 >= steps && j % 1024 < 1024 - steps && i % 1024 >= steps && i % 1024 < 1024 - steps) {
                    checked++;
                    wrong += a[j * nx + i] != HEIGHT(j, i) + steps;
                }
    }
    printf("%ld of %ld cells checked, %ld wrong\n", checked, cells, wrong);
    free(a);
    free(b);
}

/* Leaves the loop after every number of steps up to two passes' worth, and each time does
 * something else that running ahead cannot foresee. */
#include "solver.h"

static double a[NY][NX], b[NY][NX];

static double step(int rows, double weight)
{
    double change = 0;
#pragma acc kernels
    {
        for (int j = 1; j < rows - 1; j++)
            for (int i = 1; i < NX - 1; i++) {
                b[j][i] = weight * (a[j][i - 1] + a[j][i + 1] + a[j - 1][i] + a[j + 1][i]);
                change = fmax(change, fabs(b[j][i] - a[j][i]));
            }
        for (int j = 1; j < rows - 1; j++)
            for (int i = 1; i < NX - 1; i++)
                a[j][i] = b[j][i];
    }
    return change;
}

int main(void)
{
    for (int j = 0; j < NY; j++)
        for (int i = 0; i < NX; i++)
            a[j][i] = noise((size_t)j * NX + i), b[j][i] = -1;
    double weight = 0.25, sum = 0;
#pragma acc data copy(a, b)
    for (int steps = 21; steps > 0; steps--) {
        for (int t = 0; t < steps; t++)
            sum += step(NY, weight);
        switch (steps % 5) {
        case 0:
#pragma acc update host(b)
            print_hash(b, sizeof b);
            break;
        case 1:
            a[NY / 2][steps] = steps;
#pragma acc update device(a[NY / 2:1][steps:1])
            break;
        case 2:
            weight -= 0.001;
            break;
        case 3:
            sum += step(NY - 9, weight);
            break;
        default:
#pragma acc parallel loop
            for (int i = 0; i < NX; i++)
                a[0][i] += b[1][i];
        }
        printf("%.17g\n", sum);
    }
    print_hash(a, sizeof a);
    print_hash(b, sizeof b);
}

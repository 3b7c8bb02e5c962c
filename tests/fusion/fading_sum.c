/* A sum that falls through many powers of two to a subnormal, and then grows to infinity. */
#include "solver.h"

int main(void)
{
    static double a[NY][NX], b[NY][NX];
    for (int j = 0; j < NY; j++)
        for (int i = 0; i < NX; i++)
            a[j][i] = (int)(8 * noise(j * NX + i)) - 3;
    double history[160];
#pragma acc data copy(a) create(b)
    for (int t = 0; t < 160; t++) {
        /* Whole numbers times a power of two, so that the serial sum is exact too. */
        double sum = 0, factor = t < 100 ? 0.5 : t < 105 ? 0x1p-190 : 0x1p40;
#pragma acc parallel loop collapse(2) reduction(+:sum)
        for (int j = 1; j < NY; j++)
            for (int i = 1; i < NX; i++) {
                b[j][i] = fabs(a[j][i]) < fabs(a[j - 1][i - 1]) && j > 1 && i > 1 ? a[j - 1][i - 1] : a[j][i];
                sum += fabs(b[j][i]);
            }
#pragma acc parallel loop collapse(2)
        for (int j = 1; j < NY; j++)
            for (int i = 1; i < NX; i++)
                a[j][i] = factor * b[j][i];
        history[t] = sum;
    }
    print_hash(history, sizeof history);
    printf("%a %a %a\n", history[50], history[105], history[159]);
}

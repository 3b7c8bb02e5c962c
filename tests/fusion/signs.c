/* Products with a table of directions, and comparisons of magnitudes, over every kind of number. */
#include "solver.h"

#define KINDS 10
#define CELLS (KINDS * KINDS)

int main(void)
{
    const double kinds[KINDS] = {0.0, -0.0, 1.5, -1.5, -2.25, 4.9e-324, -4.9e-324, INFINITY, -INFINITY, NAN};
    static double a[CELLS], b[CELLS], out[4][CELLS];
    for (int c = 0; c < CELLS; c++) {
        a[c] = kinds[c / KINDS];
        b[c] = kinds[c % KINDS];
    }
#pragma acc parallel loop copyin(a, b) copyout(out)
    for (int c = 0; c < CELLS; c++) {
        const int along[3] = {1, -1, 0}, across[3] = {-1, -1, 1};
#pragma acc loop seq
        for (int q = 0; q < 3; q++)
            out[q][c] = along[q] * a[c] + b[c] * across[q];
        double least = fabs(a[c]);
        out[3][c] = (least < fabs(b[c])) + 2 * (fabs(b[c]) == least) + 4 * (signbit(least) != 0);
    }
    for (int c = 0; c < 4 * CELLS; c++)
        printf(isnan(out[c / CELLS][c % CELLS]) ? "nan\n" : "%a\n", out[c / CELLS][c % CELLS]);
}

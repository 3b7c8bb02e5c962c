/* Loops over the rows of a sparse matrix: empty ones, very long ones, and some that lie out of order. */
#include "solver.h"

#define ROWS 1003

int main(void)
{
    static int starts[ROWS + 1], firsts[ROWS], ends[ROWS];
    for (int row = 0; row < ROWS; row++)
        starts[row + 1] = starts[row] + (row % 301 == 40 ? 2500 : row / 32 == 5 || row % 7 == 3 ? 0 : 60 * noise(row));
    for (int row = 0; row < ROWS; row++) {
        int own = row / 64 % 3 == 1 ? row ^ 5 : row;
        firsts[row] = starts[own];
        ends[row] = starts[own + 1] - (row % 200 == 9 ? 70 : 0);
    }
    int entries = starts[ROWS], *columns = malloc(entries * sizeof *columns);
    double *values = malloc(entries * sizeof *values);
    float *weights = malloc(entries * sizeof *weights);
    for (int at = 0; at < entries; at++) {
        columns[at] = ROWS * noise(at);
        weights[at] = values[at] = noise(entries + at) - 0.5;
    }
    static double x[ROWS], y[ROWS], z[ROWS];
    static float f[ROWS];
    for (int row = 0; row < ROWS; row++) x[row] = noise(row);

#pragma acc data copyin(starts, firsts, ends, columns[0:entries], values[0:entries], weights[0:entries]) copy(x, y, z, f)
    for (int t = 0; t < 2; t++) {
        double largest = -1;
        long positive = 0;
#pragma acc parallel loop reduction(max:largest) reduction(+:positive)
        for (int row = 0; row < ROWS; row++) {
            double sum = 0;
            for (int at = starts[row]; at < starts[row + 1]; at++) sum += values[at] * x[columns[at]];
            y[row] = sum;
            if (sum > 0) positive++;
            if (row % 3) largest = fmax(largest, sum);
        }
#pragma acc parallel loop
        for (int row = 0; row < ROWS; row++) {
            float sum = 0;
            for (int at = firsts[row]; at < ends[row]; at++) sum += weights[at] * (float)y[columns[at]];
            f[row] = sum;
        }
        /* Each trip reads its own entry, and the one before it by the same subscript. */
#pragma acc parallel loop
        for (int row = 0; row < ROWS; row++) {
            double sum = 0;
            int at = 0;
            for (int n = 0; n < starts[row + 1] - starts[row]; n++) {
                sum = 0.5 * sum + values[at];
                at = starts[row] + n;
                sum -= 0.25 * values[at];
            }
            z[row] = sum;
        }
#pragma acc parallel loop
        for (int row = 0; row < ROWS; row++) {
            double sum = 0;
            for (int n = 0; n < 45; n++) sum += values[45 * (row % 600) + n] * n;
            x[row] = 0.01 * (sum + f[row] + z[row]);
        }
#pragma acc parallel loop
        for (int row = 0; row < ROWS; row++) {
            double sum = 0;
            for (int at = starts[row]; at < starts[row + 1]; at++) sum += at % 2 ? values[at] : columns[at];
            x[row] += 1e-6 * sum;
        }
        printf("%.17g %ld\n", largest, positive);
    }
    print_hash(x, sizeof x);
}

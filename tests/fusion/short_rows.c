/* Rows so short that their loops are unrolled, or would not be worth a launch. */
#include "solver.h"

static double u[10][26][23], next[10][26][23], first[9], second[9];

#define INTERIOR \
    for (int k = 2; k < 8; k++) for (int j = 2; j < 24; j++) for (int i = 2; i < 21; i++)

int main(void)
{
    for (int at = 0; at < 10 * 26 * 23; at++)
        u[at / 598][at / 23 % 26][at % 23] = first[at % 9] = noise(at);
#pragma acc data copy(u, next)
    for (int t = 0; t < 12; t++) {
#pragma acc kernels
        INTERIOR next[k][j][i] = 0.2 * (u[k][j][i + 1] + u[k + 2][j][i] + u[k - 2][j][i]
                                        + u[k][j - 2][i] + u[k][j + 1][i]);
#pragma acc parallel loop collapse(3)
        INTERIOR u[k][j][i] = next[k][j][i];
    }
    print_hash(u, sizeof u);

    double *old = first, *new = second;
#pragma acc kernels copy(old[0:9], new[0:9])
    for (int t = 0; t < 37; t++) {
#pragma acc loop independent
        for (int i = 1; i < 8; i++)
            new[i] = 0.5 * (old[i - 1] + old[i + 1]);
        double *held = old;
        old = new, new = held;
    }
    print_hash(old, sizeof first);
}

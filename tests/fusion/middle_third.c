/* Only the middle third of one array is used, so it looks like one of three components. */
#include "solver.h"

int main(void)
{
    static double a[12][21][16], b[12][21][16];
    for (int at = 0; at < 12 * 21 * 16; at++)
        ((double *)a)[at] = noise(at), ((double *)b)[at] = noise(7 * at);
#pragma acc data copy(a, b)
    for (int t = 0; t < 14; t++) {
#pragma acc parallel loop collapse(3)
        for (int k = 4; k < 8; k++)
            for (int j = 4; j < 17; j++)
                for (int i = 4; i < 16 - 4; i++)
                    b[k][j][i] = 0.3 * (a[k - 2][j][i - 2] + a[k + 2][j - 3][i] + a[k + 3][j + 2][i + 1]);
#pragma acc parallel loop collapse(3)
        for (int k = 4; k < 8; k++)
            for (int j = 4; j < 17; j++)
                for (int i = 4; i < 16 - 4; i++)
                    a[k][j][i] = b[k][j][i];
    }
    print_hash(a, sizeof a);
    print_hash(b, sizeof b);
}

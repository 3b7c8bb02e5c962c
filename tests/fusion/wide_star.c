/* A star of reach 2 and a sum, on a grid that no block or band divides. */
#include "solver.h"

#define DEPTH 39
#define ROWS 203
#define COLUMNS 171

static float u[DEPTH][ROWS][COLUMNS], v[DEPTH][ROWS][COLUMNS];

int main(void)
{
    for (int at = 0; at < DEPTH * ROWS * COLUMNS; at++)
        u[at / (ROWS * COLUMNS)][at / COLUMNS % ROWS][at % COLUMNS] = noise(at);
    long rising = 0;
#pragma acc parallel loop collapse(3) copyin(u) copy(v) reduction(+: rising)
    for (int k = 2; k < DEPTH - 2; k++)
        for (int j = 2; j < ROWS - 2; j++)
            for (int i = 2; i < COLUMNS - 2; i++) {
                float sum = 0;
#pragma acc loop seq
                for (int r = 1; r <= 2; r++)
                    sum += u[k][j][i - r] + u[k][j][i + r] + u[k][j - r][i] + u[k][j + r][i]
                           + u[k - r][j][i] + u[k + r][j][i];
                v[k][j][i] += sum;
                rising += sum > 12 * u[k][j][i];
            }
    printf("%ld\n", rising);
    print_hash(v, sizeof v);
}

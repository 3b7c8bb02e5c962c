/* A wide star on a grid that no cache holds, and that no block or band divides. */
#include "solver.h"

#define DEPTH 59
#define ROWS 301
#define COLUMNS 284

static float u[DEPTH][ROWS][COLUMNS], v[DEPTH][ROWS][COLUMNS];

static void spread(float from[DEPTH][ROWS][COLUMNS], float to[DEPTH][ROWS][COLUMNS])
{
#pragma acc parallel loop collapse(3) present(from[0:DEPTH], to[0:DEPTH])
    for (int k = 3; k < DEPTH - 3; k++)
        for (int j = 3; j < ROWS - 3; j++)
            for (int i = 3; i < COLUMNS - 3; i++) {
                float sum = from[k][j][i];
#pragma acc loop seq
                for (int r = 1; r <= 3; r++)
                    sum += from[k][j][i - r] + from[k][j][i + r] + from[k][j - r][i] + from[k][j + r][i]
                           + from[k - r][j][i] + from[k + r][j][i];
                to[k][j][i] = 0.05f * sum - to[k][j][i];
            }
}

int main(void)
{
    for (int at = 0; at < DEPTH * ROWS * COLUMNS; at++)
        u[at / (ROWS * COLUMNS)][at / COLUMNS % ROWS][at % COLUMNS] = noise(at);
#pragma acc data copy(u, v)
    for (int step = 0; step < 8; step++)
        spread(step % 2 ? v : u, step % 2 ? u : v);
    print_hash(u, sizeof u);
}

/* A solve along columns whose private arrays, of doubles and of floats, outgrow a thread's registers. It also counts and sums. */
#include "solver.h"

enum { LEVELS = 72, COLUMNS = 1100 };
static double u[LEVELS][COLUMNS];

int main(void)
{
    for (int at = 0; at < LEVELS * COLUMNS; at++)
        u[at / COLUMNS][at % COLUMNS] = noise(at);
    long warm = 0;
    double most = 0;
#pragma acc data copy(u)
    for (int t = 0; t < 2; t++) {
#pragma acc parallel loop reduction(+:warm) reduction(max:most)
        for (int i = 0; i < COLUMNS; i++) {
            double right[LEVELS];
            float upper[LEVELS];
            upper[0] = 0.25f, right[0] = u[0][i];
            for (int k = 1; k < LEVELS; k++) {
                upper[k] = 1 / (2.5f + (float)u[k][i] - upper[k - 1]);
                right[k] = (u[k][i] + right[k - 1]) * upper[k];
            }
            double x = 0;
            for (int k = LEVELS - 1; k >= 0; k--)
                u[k][i] = x = right[k] + upper[k] * (float)x;
            warm += x > 0.5;
            most = x > most ? x : most;
        }
    }
    printf("%ld %a\n", warm, most);
    print_hash(u, sizeof u);
}

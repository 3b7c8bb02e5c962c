/* Two time levels in one array, nine points, and insulated walls set by loops of their own. */
#include "solver.h"

int main(void)
{
    float (*u)[NY][NX] = malloc(2 * sizeof *u);
    for (size_t at = 0; at < 2 * (size_t)NX * NY; at++)
        ((float *)u)[at] = noise(at);
#pragma acc data copy(u[0:2])
    {
        double start = seconds();
        for (int t = 0; t < STEPS; t++) {
            int p = t % 2, q = 1 - p;
#pragma acc parallel loop collapse(2) async(1)
            for (int j = 1; j < NY - 1; j++)
                for (int i = 1; i < NX - 1; i++)
                    u[q][j][i] = 0.2f * (u[p][j][i - 1] + u[p][j][i + 1] + u[p][j - 1][i] + u[p][j + 1][i])
                        + 0.05f * (u[p][j - 1][i - 1] + u[p][j - 1][i + 1] + u[p][j + 1][i - 1] + u[p][j + 1][i + 1]);
#pragma acc parallel loop async(1)
            for (int j = 1; j < NY - 1; j++) {
                u[q][j][0] = u[q][j][1];
                u[q][j][NX - 1] = u[q][j][NX - 2];
            }
#pragma acc parallel loop async(1)
            for (int i = 0; i < NX; i++) {
                u[q][0][i] = u[q][1][i];
                u[q][NY - 1][i] = u[q][NY - 2][i];
            }
        }
#pragma acc wait
        print_time(start, STEPS, (size_t)NX * NY);
    }
    print_hash(u, 2 * sizeof *u);
}

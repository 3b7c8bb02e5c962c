/* Solves along x with a thread for each row: into another array, in place, and in floats from an odd cell on. */
#include "solver.h"

enum { ROWS = 1100, N = 36 };
static double rhs[ROWS][N], u[ROWS][N];
static float smooth[ROWS][N];

int main(void)
{
    for (int at = 0; at < ROWS * N; at++)
        rhs[at / N][at % N] = noise(at);
#pragma acc data copy(rhs, u, smooth)
    for (int t = 0; t < 3; t++) {
#pragma acc parallel loop
        for (int j = 0; j < ROWS; j++) {
            double upper[N];
            upper[0] = 0.25;
            for (int i = 1; i < N; i++) {
                upper[i] = 1 / (2 + u[j][i] * u[j][i] - upper[i - 1]);
                rhs[j][i] = (rhs[j][i] + rhs[j][i - 1]) * upper[i];
            }
            double x = 0;
            for (int i = N - 1; i >= 0; i--)
                u[j][i] = x = rhs[j][i] + upper[i] * x / 4;
        }
#pragma acc parallel loop
        for (int j = 0; j < ROWS; j++) {
            float mean = 0;
            for (int i = 1; i < N; i++)
                smooth[j][i] = mean = (mean + smooth[j][N - i] + (float)u[j][i]) / 4;
        }
    }
    print_hash(rhs, sizeof rhs);
    print_hash(u, sizeof u);
    print_hash(smooth, sizeof smooth);
}

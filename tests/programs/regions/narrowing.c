/* Single precision through double: some detours change nothing, and the others must stay. */
#include "common.h"

static float p[M * N], q[M * N], results[9][M * N];

int main(void)
{
    fill();
    for (int i = 0; i < M * N; i++)
        p[i] = 9 * noise() - 4, q[i] = noise();
    double wide = 0.3;
#pragma acc parallel loop
    for (int i = 0; i < M * N; i++) { // says in parallel
        results[0][i] = sqrt(fabs(p[i]));
        results[1][i] = fmin(p[i], wide);
        results[2][i] = 0.25 * p[i];
        results[3][i] = 0.1 * p[i];
        results[4][i] = (double)p[i] / q[i];
        results[5][i] = (double)p[i] * q[i] + q[i];
        results[6][i] = floor(p[i]) + fmax(q[i], 0.5);
        results[7][i] = p[i] > 0.1 ? sqrt(q[i]) : -wide;
        results[8][i] = sqrt(q[i]) * p[i];
    }
    SHOW(results);
    show_all();
    return 0;
}

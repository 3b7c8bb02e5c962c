/* Static arrays, the residual in the copy-back loop, and a look at the corner now and then. */
#include "solver.h"

static double now[NY + 2][NX + 2], last[NY + 2][NX + 2];

int main(void)
{
    for (int j = 0; j <= NY + 1; j++)
        for (int i = 0; i <= NX + 1; i++)
            last[j][i] = noise((size_t)j * NX + i);
    double change = 100;
    int step = 1, i, j;
#pragma acc data copy(last) create(now)
    {
        double start = seconds();
        while (change > 1e-12 && step <= STEPS) {
#pragma acc kernels
            for (j = 1; j <= NY; j++)
                for (i = 1; i <= NX; i++)
                    now[j][i] = 0.25 * (last[j + 1][i] + last[j - 1][i] + last[j][i + 1] + last[j][i - 1]);
            change = 0;
#pragma acc kernels
            for (j = 1; j <= NY; j++)
                for (i = 1; i <= NX; i++) {
                    change = fmax(fabs(now[j][i] - last[j][i]), change);
                    last[j][i] = now[j][i];
                }
            if (step % 100 == 30) {
#pragma acc update host(now[NY - 2:3])
                printf("%d %.17g\n", step, now[NY][NX]);
            }
            step++;
        }
        print_time(start, step - 1, (size_t)NX * NY);
    }
    printf("%.17g\n", change);
    print_hash(last, sizeof last);
}

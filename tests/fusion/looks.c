/* The host reads a residual at every step and a row at every 25th. Once it changes the row, once
 * it passes it by, and it leaves just after a look. */
#include "solver.h"

static double first[NY][NX], second[NY][NX];

int main(void)
{
    double (*u)[NX] = first, (*next)[NX] = second;
    for (int at = 0; at < NX * NY; at++)
        u[at / NX][at % NX] = noise(at);
#pragma acc data copy(first, second)
    for (int t = 1; t <= 700; t++) {
        double change = 0;
#pragma acc parallel loop collapse(2) present(u[:NY], next[:NY]) reduction(max: change)
        for (int j = 1; j < NY - 1; j++)
            for (int i = 1; i < NX - 1; i++) {
                next[j][i] = 0.25 * (u[j][i - 1] + u[j][i + 1] + u[j - 1][i] + u[j + 1][i]);
                change = fmax(change, fabs(next[j][i] - u[j][i]));
            }
        double (*old)[NX] = u;
        u = next, next = old;
        if (t % 25 || t == 500)
            continue;
#pragma acc update host(u[NY / 2:1][:NX])
        printf("%d %a %a\n", t, change, u[NY / 2][7]);
        if (t == 250) {
            u[NY / 2][7] += 1;
#pragma acc update device(u[NY / 2:1][:NX])
        }
    }
    print_hash(first, sizeof first);
    print_hash(second, sizeof second);
}

/* Two reacting species, with clamped edges, a mask of bytes, and a feed rate for each column. */
#include "solver.h"

#define AT(j, i) ((size_t)(j) * NX + (i))

int main(void)
{
    size_t cells = (size_t)NX * NY;
    float *u = malloc(4 * cells), *v = malloc(4 * cells), *u2 = calloc(cells, 4), *v2 = calloc(cells, 4);
    float *feed = malloc(4 * NX), *old;
    unsigned char *wet = malloc(cells);
    for (size_t at = 0; at < cells; at++)
        u[at] = noise(at), v[at] = 0.3 * noise(at + cells), wet[at] = noise(5 * at) > 0.1;
    for (int i = 0; i < NX; i++)
        feed[i] = 0.02 + 0.04 * i / NX;
#pragma acc data copy(u[:cells], v[:cells], u2[:cells], v2[:cells]) copyin(wet[:cells], feed[:NX])
    {
        double start = seconds();
        for (int t = 0; t < STEPS; t++) {
#pragma acc parallel loop tile(32, 4)
            for (int j = 0; j < NY; j++)
                for (int i = 0; i < NX; i++) {
                    int w = i > 0 ? i - 1 : 0, e = i < NX - 1 ? i + 1 : i;
                    int s = j == 0 ? j : j - 1, n = j + 1 == NY ? j : j + 1;
                    if (!wet[AT(j, i)])
                        continue;
                    float a = u[AT(j, i)], b = v[AT(j, i)], rate = a * b * b;
                    u2[AT(j, i)] = a + 0.16f * (u[AT(j, w)] + u[AT(j, e)] + u[AT(s, i)] + u[AT(n, i)] - 4 * a)
                        - rate + feed[i] * (1 - a);
                    v2[AT(j, i)] = b + 0.08f * (v[AT(j, w)] + v[AT(j, e)] + v[AT(s, i)] + v[AT(n, i)] - 4 * b)
                        + rate - (feed[i] + 0.06f) * b;
                }
            old = u, u = u2, u2 = old;
            old = v, v = v2, v2 = old;
        }
        print_time(start, STEPS, cells);
    }
    print_hash(u, 4 * cells);
    print_hash(v, 4 * cells);
}

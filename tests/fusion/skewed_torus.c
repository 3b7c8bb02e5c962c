/* Upwind reads that wrap along several axes at once. No rank holds the whole of the array. */
#include "solver.h"

enum { DEEP = 24, HIGH = 33, WIDE = 21 };

int main(void)
{
    static long v[DEEP][HIGH][WIDE], next[DEEP][HIGH][WIDE];
    for (int at = 0; at < DEEP * HIGH * WIDE; at++)
        ((long *)v)[at] = 250 * noise(at);
#pragma acc data copy(v) create(next)
    for (int t = 0; t < STEPS; t++) {
#pragma acc parallel loop collapse(3)
        for (int k = 0; k < DEEP; k++)
            for (int j = 0; j < HIGH; j++)
                for (int i = 0; i < WIDE; i++) {
                    int sum = (int)v[k][j][i] + 2 * (int)v[(k + 1) % DEEP][(j + HIGH - 1) % HIGH][i];
                    sum ^= (int)v[(k + DEEP - 2) % DEEP][(j + HIGH - 1) % HIGH][(i + WIDE - 2) % WIDE];
                    sum ^= 3 * (int)v[k][(j + HIGH - 1) % HIGH][(i + 2) % WIDE];
                    next[k][j][i] = sum & 255;
                }
#pragma acc parallel loop collapse(3)
        for (int k = 0; k < DEEP; k++)
            for (int j = 0; j < HIGH; j++)
                for (int i = 0; i < WIDE; i++)
                    v[k][j][i] = next[k][j][i];
    }
    print_hash(v, sizeof v);
}

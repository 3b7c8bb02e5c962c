/* Ranks keep little more than their blocks of `u` and `v`, until loops reach further and further. */
#include "../steps.h"
#define NZ 6
#define NY 40
#define NX 90
#define CELLS (NZ * NY * NX)
#define AT(k, j, i) (((k) * NY + (j)) * NX + (i))

static void smooth(double *to, const double *from, int reach)
{
#pragma acc parallel loop collapse(3) default(present)
    for (int k = 0; k < NZ; k++)
        for (int j = 0; j < NY; j++)
            for (int i = 0; i < NX; i++)
                to[AT(k, j, i)] = 0.5 * from[AT(k, j, i)] + 0.25 * (from[AT(k, (j + reach) % NY, i)] + from[AT(k, j, (i + NX - reach) % NX)]);
}

int main(void)
{
    double *u = field(CELLS), *v = field(CELLS), *line = field(NX);
    for (int step = 0; step < 45; step++) {
        smooth(v, u, step < 20 ? 1 : step < 30 ? 5 : 2);
        /* A line of one block that the whole width of another reads, and one that it writes. */
#pragma acc parallel loop default(present)
        for (int i = 0; i < NX; i++) {
            line[i] += v[AT(2, 9, NX - 1 - i)];
            v[AT(4, 30, i)] = line[i] / (step + 2);
        }
        /* Its bounds are new at each step. */
#pragma acc parallel loop collapse(2) default(present)
        for (int j = step / 8; j < 8; j++)
            for (int i = step; i < step + 9; i++)
                v[AT(1, j, i)] += 0.125;
        if (step % 15 == 7) {
            /* Some blocks have none of these iterations. */
#pragma acc parallel loop collapse(2) default(present)
            for (int k = 0; k < NZ; k++)
                for (int j = 0; j < NY; j++)
#pragma acc loop
                    for (int i = 0; i < 2 * j; i++)
                        v[AT(k, j, i)] *= 0.75;
#pragma acc update self(v[AT(3, 10, 50):1000])
            v[AT(3, 15, 3)] = v[AT(3, 20, 40)];
#pragma acc update device(v[AT(3, 12, 7):500])
        }
        smooth(u, v, step == 40 ? 30 : 1);
    }
    checksum(u, CELLS);
    checksum(line, NX);
}

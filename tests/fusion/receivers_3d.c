/* Waves in a box, with records that different ranks make: two probes that share an array, one that stores only
 * now and then, a line with the step innermost, and a plane. The host looks at one of them on the way. */
#define NX 40
#define NY 24
#define NZ 20
#include "solver.h"

static float u[NZ][NY][NX], speed[NZ][NY][NX];
static float pairs[STEPS][2], crests[STEPS], line[NZ][STEPS], plane[STEPS][NY - 4][NX - 4];

static void step(int t)
{
#pragma acc parallel loop collapse(3) default(present)
    for (int k = 1; k < NZ - 1; k++)
        for (int j = 1; j < NY - 1; j++)
            for (int i = 1; i < NX - 1; i++)
                speed[k][j][i] += 0.1f * (u[k - 1][j][i] + u[k + 1][j][i] + u[k][j - 1][i] + u[k][j + 1][i] + u[k][j][i - 1] + u[k][j][i + 1] - 6 * u[k][j][i]);
#pragma acc parallel loop collapse(3) default(present)
    for (int k = 1; k < NZ - 1; k++)
        for (int j = 1; j < NY - 1; j++)
            for (int i = 1; i < NX - 1; i++)
                u[k][j][i] += speed[k][j][i];
#pragma acc serial default(present)
    {
        pairs[t][0] = u[2][3][NX - 3];
        pairs[t][1] = u[NZ - 3][NY - 2][4];
        if (speed[NZ - 4][5][NX - 6] > 0)
            crests[t] = u[NZ - 4][5][NX - 6];
    }
#pragma acc parallel loop default(present)
    for (int k = 0; k < NZ; k++)
        line[k][t] = u[k][NY - 5][7];
#pragma acc parallel loop collapse(2) default(present)
    for (int j = 2; j < NY - 2; j++)
        for (int i = 2; i < NX - 2; i++)
            plane[t][j - 2][i - 2] = u[NZ - 2][j][i];
}

int main(void)
{
    for (int at = 0; at < NX * NY * NZ; at++)
        u[at / NX / NY][at / NX % NY][at % NX] = noise(at);
    for (int t = 0; t < STEPS; t++)
        crests[t] = -t;
    double start = seconds();
#pragma acc data copy(u, speed, pairs, crests, line, plane)
    for (int t = 0; t < STEPS; t++) {
        step(t);
        if (t == STEPS / 2) {
#pragma acc update self(pairs)
            print_hash(pairs, sizeof pairs);
        }
    }
    print_time(start, STEPS, NX * NY * NZ);
    print_hash(u, sizeof u);
    print_hash(pairs, sizeof pairs);
    print_hash(crests, sizeof crests);
    print_hash(line, sizeof line);
    print_hash(plane, sizeof plane);
}

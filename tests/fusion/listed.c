/* Waves with short lists of sources and receivers. Two sources share a cell, two lie side by side, and the receivers move once. */
#ifndef STEPS
#define STEPS 16
#endif
#include "solver.h"
#ifndef SOURCES
#define SOURCES 6
#endif
#ifndef RECEIVERS
#define RECEIVERS 8
#endif

static double u[NY * NX], speed[NY][NX], strength[SOURCES];
static float traces[2 * STEPS][RECEIVERS];
static int sources[SOURCES], rows[RECEIVERS], columns[RECEIVERS];

static void step(int t, double wavelet)
{
#pragma acc parallel loop collapse(2) default(present)
    for (int j = 1; j < NY - 1; j++)
        for (int i = 1; i < NX - 1; i++) {
            int c = j * NX + i;
            speed[j][i] += 0.2 * (u[c - 1] + u[c + 1] + u[c - NX] + u[c + NX] - 4 * u[c]);
        }
#pragma acc parallel loop collapse(2) default(present)
    for (int j = 1; j < NY - 1; j++)
        for (int i = 1; i < NX - 1; i++)
            u[j * NX + i] += speed[j][i];
#pragma acc parallel loop default(present)
    for (int n = 0; n < SOURCES; n++)
#pragma acc atomic update
        u[sources[n]] += wavelet * strength[n];
#pragma acc parallel loop default(present)
    for (int n = 0; n < RECEIVERS; n++)
        traces[t][n] = 0.25 * u[rows[n] * NX + columns[n]] + 0.75 * u[rows[n] * NX + columns[n] + 1] - speed[rows[n]][columns[n]];
}

static void place_receivers(int seed)
{
    for (int n = 0; n < RECEIVERS; n++)
        rows[n] = NY * noise(seed + n), columns[n] = (NX - 1) * noise(seed + 100 + n);
}

int main(void)
{
    for (int n = 0; n < SOURCES; n++) {
        sources[n] = (1 + (int)((NY - 2) * noise(n))) * NX + 1 + (int)((NX - 3) * noise(50 + n));
        /* The sum of the first two does not depend on their order. */
        strength[n] = n < 2 ? 0.5 : noise(n);
    }
    sources[1] = sources[0], sources[SOURCES - 1] = sources[SOURCES - 2] + 1;
    place_receivers(1000);
    double start = seconds();
#pragma acc data copy(u, speed, traces) copyin(strength, sources, rows, columns)
    for (int t = 0; t < 2 * STEPS; t++) {
        step(t, noise(t));
        if (t == STEPS) {
            place_receivers(2000);
#pragma acc update device(rows, columns)
        }
    }
    print_time(start, 2 * STEPS, NX * NY);
    print_hash(u, sizeof u);
    print_hash(traces, sizeof traces);
}

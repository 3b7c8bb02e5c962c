/* Diffusion through materials whose numbers are in an array, and whose conductivities the device changes on the way. */
#include "solver.h"
#define KINDS 3000

static double u[NY][NX], flux[NY][NX], conductivity[KINDS];
static short material[NY][NX];

int main(void)
{
    for (int at = 0; at < NX * NY; at++)
        u[at / NX][at % NX] = noise(at), material[at / NX][at % NX] = KINDS * noise(NX * NY + at);
    double start = seconds();
#pragma acc data copy(u) copyin(material) create(flux, conductivity)
    for (int t = 0; t < STEPS; t++) {
        if (t % 20 == 0) {
#pragma acc parallel loop default(present)
            for (int kind = 0; kind < KINDS; kind++)
                conductivity[kind] = 0.2 / (1 + (kind + t) % 7);
        }
#pragma acc parallel loop collapse(2) default(present)
        for (int j = 0; j < NY - 1; j++)
            for (int i = 0; i < NX; i++)
                flux[j][i] = conductivity[material[j][i]] * (u[j + 1][i] - u[j][i]);
#pragma acc parallel loop collapse(2) default(present)
        for (int j = 1; j < NY - 1; j++)
            for (int i = 0; i < NX; i++)
                u[j][i] += flux[j][i] - flux[j - 1][i];
    }
    print_time(start, STEPS, NX * NY);
    print_hash(u, sizeof u);
}

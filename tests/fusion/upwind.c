/* Advection whose subscripts are chosen by the sign of the flow, in the ways that solvers write that. */
#include "solver.h"

static double mass[NY][NX], wind[NY][NX], flux[NY][NX], width[NX];

#define EACH \
    for (int j = 2; j < NY - 2; j++) \
        for (int i = 2; i < NX - 2; i++)

int main(void)
{
    for (int at = 0; at < NX * NY; at++) {
        mass[at / NX][at % NX] = noise(at);
        wind[at / NX][at % NX] = noise(at + NX * NY) - 0.5;
        width[at % NX] = 1 + noise(at % NX);
    }
#pragma acc data copy(mass, flux) copyin(wind, width)
    for (int t = 0; t < 16; t++) {
#pragma acc parallel loop collapse(2)
        EACH {
            int donor, upwind;
            if (wind[j][i] > 0) {
                donor = i - 1;
                upwind = i - 2;
            } else {
                donor = i;
                upwind = i + 2 < NX - 3 ? i + 2 : NX - 3;
            }
            flux[j][i] = wind[j][i] * (mass[j][donor] + (mass[j][donor] - mass[j][upwind]) / (4 * width[upwind]));
        }
#pragma acc parallel loop collapse(2)
        EACH mass[j][i] += 0.2 * (flux[j][i] - flux[j][i + 1]);

#pragma acc parallel loop collapse(2)
        EACH {
            int row = wind[j][i] < 0 ? j : j - 1, column = i;
            if (wind[j][i] > 0.3)
                column--;
            else if (wind[j][i] < -0.3)
                column++;
            flux[j][i] = wind[j][i] * mass[row][column];
        }
#pragma acc parallel loop collapse(2)
        EACH mass[j][i] += 0.2 * (flux[j][i] - flux[j + 1][i]);
    }
    print_hash(mass, sizeof mass);
    print_hash(flux, sizeof flux);
}

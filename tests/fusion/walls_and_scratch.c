/* A step whose walls touch an array that nothing else in their group writes, and whose sweeps leave
 * strips of each other's scratch array standing. A wall reads one of those strips. */
#define NY 60
#include "solver.h"

static double mass[NY][NX], pressure[NY][NX], flux[NY][NX];

#define ROWS(from, to) for (int j = from; j < NY - to; j++)
#define COLUMNS(from, to) for (int i = from; i < NX - to; i++)

int main(void)
{
    for (int at = 0; at < NX * NY; at++)
        mass[at / NX][at % NX] = noise(at);
#pragma acc data copy(mass, pressure, flux)
    for (int t = 0; t < 10; t++) {
        double most = 0;
#pragma acc parallel loop
        COLUMNS(0, 0) mass[0][i] = mass[1][i];
#pragma acc parallel loop
        ROWS(0, 0) mass[j][0] = -mass[j][1];
#pragma acc parallel loop collapse(2) reduction(max:most)
        ROWS(1, 1) COLUMNS(1, 1) {
            pressure[j][i] = mass[j - 1][i - 1] + mass[j][i + 1] + mass[j + 1][i];
            most = fmax(most, fabs(pressure[j][i]));
        }

#pragma acc parallel loop collapse(2)
        ROWS(2, 2) COLUMNS(1, 1) flux[j][i] = pressure[j][i] * mass[j][i - 1] / most;
#pragma acc parallel loop collapse(2)
        ROWS(2, 2) COLUMNS(2, 2) mass[j][i] += 0.1 * (flux[j][i] - flux[j][i + 1]);
#pragma acc serial
        ROWS(3, 2) mass[j][NX - 1] = mass[j - 1][NX - 1] / 2 + flux[j][1];
#pragma acc parallel loop collapse(2)
        ROWS(1, 1) COLUMNS(3, 3) flux[j][i] = pressure[j][i] * mass[j - 1][i] / most;
#pragma acc parallel loop collapse(2)
        ROWS(2, 2) COLUMNS(2, 2) mass[j][i] += 0.1 * (flux[j][i] - flux[j + 1][i]);
    }
    print_hash(mass, sizeof mass);
    print_hash(pressure, sizeof pressure);
    print_hash(flux, sizeof flux);
}

/* An atmosphere whose columns are integrated in order, and whose levels are damped toward their own greatest value. */
#include "../steps.h"
#define NZ 48
#define NY 128
#define NX 64
#define AT(k, j, i) (((k) * NY + (j)) * NX + (i))

int main(void)
{
    double *heat = field(NZ * NY * NX), *pressure = field(NZ * NY * NX), *greatest = field(NZ);
    for (int step = 0; step < steps(); step++) {
#pragma acc parallel loop collapse(2) default(present)
        for (int j = 0; j < NY; j++)
            for (int i = 0; i < NX; i++)
                for (int k = 1; k < NZ; k++)
                    pressure[AT(k, j, i)] = 0.5 * pressure[AT(k - 1, j, i)] + heat[AT(k, j, i)];
#pragma acc parallel loop gang default(present)
        for (int k = 0; k < NZ; k++) {
            double most = 0;
#pragma acc loop vector collapse(2) reduction(max:most)
            for (int j = 0; j < NY; j++)
                for (int i = 0; i < NX; i++)
                    most = heat[AT(k, j, i)] > most ? heat[AT(k, j, i)] : most;
            greatest[k] = most;
        }
#pragma acc parallel loop collapse(3) default(present)
        for (int k = 0; k < NZ; k++)
            for (int j = 1; j < NY - 1; j++)
                for (int i = 0; i < NX; i++)
                    heat[AT(k, j, i)] += 0.1 * (greatest[k] - heat[AT(k, j, i)] + pressure[AT(k, j - 1, i)] - pressure[AT(k, j + 1, i)]);
    }
    checksum(heat, NZ * NY * NX);
}

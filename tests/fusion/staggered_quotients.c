/* A step with divisions, on cells whose rows are even and faces whose rows are odd, in double and float. */
#define NX 262
#define NY 24
#include "solver.h"

static double pressure[NY][NX], mass[NY][NX], flow[NY][NX + 1], heat[NY][NX];
static float weight[NY][NX];

int main(void)
{
    for (int j = 0; j < NY; j++)
        for (int i = 0; i < NX; i++) {
            pressure[j][i] = noise(j * NX + i);
            mass[j][i] = 1 + noise(NX * NY + j * NX + i);
            flow[j][i + 1] = noise(2 * NX * NY + j * NX + i) - 0.5;
            weight[j][i] = 0.01f * (i % 5);
        }
    double total = 0;
#pragma acc data copyin(mass, flow, weight) copy(pressure, heat)
    for (int t = 0; t < 8; t++) {
#pragma acc parallel loop collapse(2)
        for (int j = 1; j < NY - 1; j++)
            for (int i = 1; i < NX - 1; i++) {
                double root = mass[j][i];
                for (int round = 0; round < 6; round++) root = sqrt(root + mass[j][i] / (1 + root));
                pressure[j][i] = (heat[j][i] + flow[j][i + 1] - flow[j][i]) / root;
            }
        double largest = 0;
#pragma acc parallel loop collapse(2) reduction(max:largest)
        for (int j = 1; j < NY - 1; j++)
            for (int i = 1; i < NX - 1; i++) {
                heat[j][i] = weight[j][i] * (pressure[j - 1][i] + pressure[j + 1][i] + pressure[j][i - 1] + pressure[j][i + 1]);
                largest = fmax(largest, heat[j][i]);
            }
        total += largest;
    }
    printf("%.17g\n", total);
    print_hash(pressure, sizeof pressure);
    print_hash(heat, sizeof heat);
}

/* A lattice whose populations are pushed across periodic edges, and a tracer that is pushed against walls. */
#include "solver.h"

static double f[9][NY][NX], relaxed[9][NY][NX], tracer[NY][NX], moved[NY][NX];

int main(void)
{
    for (int at = 0; at < 9 * NY * NX; at++)
        f[at / (NY * NX)][at / NX % NY][at % NX] = noise(at);
#pragma acc data copy(f, tracer) create(relaxed, moved)
    for (int step = 0; step < 12; step++) {
#pragma acc parallel loop collapse(2)
        for (int j = 0; j < NY; j++)
            for (int i = 0; i < NX; i++) {
                double density = 0;
                for (int q = 0; q < 9; q++)
                    density += f[q][j][i];
                for (int q = 0; q < 9; q++)
                    relaxed[q][j][i] = 0.4 * f[q][j][i] + density / 15;
                moved[j][i] = 0.5 * tracer[j][i] + density;
            }
#pragma acc parallel loop collapse(2)
        for (int j = 0; j < NY; j++)
            for (int i = 0; i < NX; i++) {
                for (int q = 0; q < 9; q++)
                    f[q][(j + q / 3 - 1 + NY) % NY][(i + q % 3 - 1 + NX) % NX] = relaxed[q][j][i];
                if (j > 0 && i < NX - 1)
                    tracer[j - 1][i + 1] = moved[j][i];
            }
    }
    print_hash(f, sizeof f);
    print_hash(tracer, sizeof tracer);
}

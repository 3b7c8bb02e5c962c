/* Two levels of multigrid on vertices: full weighting and injection, with a weight from the coarse grid. */
#define NX 135
#define NY 71
#include "solver.h"

#define CX (NX / 2 + 1)
#define CY (NY / 2 + 1)

static double u[NY][NX], f[NY][NX], r[NY][NX], coarse[CY][CX], sample[CY][CX], weight[CY][CX];

#define EACH(rows, columns) \
    for (int j = 1; j < rows - 1; j++) \
        for (int i = 1; i < columns - 1; i++)

int main(void)
{
    for (size_t at = 0; at < NX * NY; at++) {
        ((double *)f)[at] = noise(at);
        ((double *)weight)[at % (CX * CY)] = noise(3 * at);
    }
#pragma acc data copy(u, r, coarse, sample) copyin(f, weight)
    for (int t = 0; t < 12; t++) {
#pragma acc parallel loop collapse(2)
        EACH(NY, NX) r[j][i] = f[j][i] + u[j][i - 1] + u[j][i + 1] + u[j - 1][i] + u[j + 1][i] - 4 * u[j][i];
#pragma acc parallel loop collapse(2)
        EACH(CY, CX) {
            int y = 2 * j, x = 2 * i;
            coarse[j][i] = weight[j][i] * (4 * r[y][x] + 2 * (r[y][x - 1] + r[y][x + 1] + r[y - 1][x] + r[y + 1][x]) + r[y - 1][x - 1] + r[y + 1][x + 1]);
            sample[j][i] = u[y][x];
        }
        double most = 0;
#pragma acc parallel loop collapse(2) reduction(max:most)
        EACH(NY, NX) {
            u[j][i] += 0.01 * (coarse[j / 2][i / 2] - sample[(j + 1) / 2][(i + 1) / 2]);
            most = fmax(most, u[j][i]);
        }
        printf("%a\n", most);
    }
    print_hash(u, sizeof u);
    print_hash(r, sizeof r);
    print_hash(coarse, sizeof coarse);
    print_hash(sample, sizeof sample);
}

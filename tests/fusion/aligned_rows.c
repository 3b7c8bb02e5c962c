/* Light stages on rows that are whole vectors. One array is of another precision, one is updated where
 * it lies, and no loop starts or ends with a vector. */
#define NX 76
#define NY 14
#define NZ 15
#include "solver.h"

static float now[NZ][NY][NX], slope[NZ][NY][NX];
static double total[NZ][NY][NX];

#define EACH(from, to) \
    for (int k = 2; k < NZ - 2; k++) \
        for (int j = 1; j < NY - 1; j++) \
            for (int i = from; i < to; i++)

int main(void)
{
    for (size_t at = 0; at < NX * NY * NZ; at++)
        ((float *)now)[at] = noise(at);
#pragma acc data copy(now, slope, total)
    for (int t = 0; t < 9; t++) {
        float steepest = 0, largest = 0;
#pragma acc parallel loop collapse(3)
        EACH(5, NX - 6) slope[k][j][i] = now[k][j][i + 3] - now[k][j][i - 1] + now[k + 2][j][i] - now[k - 1][j + 1][i];
#pragma acc parallel loop collapse(3) reduction(max:steepest)
        EACH(6, NX - 7) {
            total[k][j][i] += slope[k][j][i];
            steepest = fmaxf(steepest, fabsf(slope[k][j][i]));
        }
#pragma acc parallel loop collapse(3)
        EACH(1, NX - 1) now[k][j][i] += 0.1f / steepest * slope[k][j][i];
#pragma acc parallel loop collapse(3) reduction(max:largest)
        EACH(2, NX - 1) largest = fmaxf(largest, now[k][j][i] - now[k][j - 1][i - 2]);
        printf("%a %a\n", steepest, largest);
    }
    print_hash(now, sizeof now);
    print_hash(slope, sizeof slope);
    print_hash(total, sizeof total);
}

/* A loop that has just begun to repeat loses one of its arrays, and then seems to go on. */
#include "solver.h"

static double u[NX], v[NX];

int main(void)
{
#pragma acc data copy(u)
    for (int t = 0; t < 40; t++) {
#pragma acc parallel loop
        for (int i = 0; i < NX; i++)
            u[i] += i;
        if (t % 5 == 0) {
#pragma acc enter data copyin(v)
        }
#pragma acc parallel loop present(v)
        for (int i = 0; i < NX; i++)
            v[i] += u[i];
        if (t % 5 == 4) {
#pragma acc exit data copyout(v)
        }
    }
    print_hash(v, sizeof v);
}

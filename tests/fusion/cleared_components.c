/* A right-hand side of three components, which one flat loop clears and another adds to the state. */
#include "solver.h"

#define ALL (3 * NY * NX)
#define AT(q, j, i) (((q) * NY + (j)) * NX + (i))

static double state[ALL], change[ALL];

int main(void)
{
    for (int c = 0; c < ALL; c++)
        state[c] = noise(c);
#pragma acc data copy(state, change)
    for (int t = 0; t < 20; t++) {
#pragma acc parallel loop
        for (int c = 0; c < ALL; c++)
            change[c] = 0;
#pragma acc parallel loop collapse(2)
        for (int j = 1; j < NY - 1; j++)
            for (int i = 1; i < NX - 1; i++)
                for (int q = 0; q < 3; q++)
                    change[AT(q, j, i)] += state[AT((q + 1) % 3, j, i - 1)] - state[AT(q, j + 1, i)];
#pragma acc parallel loop
        for (int c = 0; c < ALL; c++)
            state[c] += 0.1 * change[c];
    }
    print_hash(state, sizeof state);
    print_hash(change, sizeof change);
}

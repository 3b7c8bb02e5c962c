/* A table that ends long before the grid does, and that only the marked cells read. */
#include "solver.h"

enum { CELLS = 40000, MARKED = 100 };
static double u[CELLS], next[CELLS], table[64 * MARKED];
static char is_marked[CELLS];

int main(void)
{
    for (int i = 0; i < CELLS; i++)
        u[i] = noise(i), is_marked[i] = i < MARKED, table[i % (64 * MARKED)] = noise(2 * i);
#pragma acc data copy(u) copyin(table, is_marked) create(next)
    for (int t = 0; t < STEPS; t++) {
#pragma acc parallel loop
        for (int i = 1; i < CELLS - 1; i++) {
            next[i] = (u[i - 1] + u[i + 1]) / 2;
            if (is_marked[i]) next[i] += table[64 * i];
        }
#pragma acc parallel loop
        for (int i = 1; i < CELLS - 1; i++)
            u[i] = next[i];
    }
    print_hash(u, sizeof u);
}

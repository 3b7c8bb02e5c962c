/* Members of a struct that are read across edges which wrap, one of them a constant. */
#include "solver.h"

typedef struct {
    double level;
    float weight;
} Cell;

static Cell cells[2][NY][NX];

int main(void)
{
    for (size_t at = 0; at < 2 * NY * NX; at++) {
        Cell *cell = &cells[at / NX / NY][at / NX % NY][at % NX];
        cell->level = noise(at), cell->weight = 0.25 * noise(3 * at);
    }
#pragma acc data copy(cells)
    for (int t = 0; t < STEPS; t++) {
        Cell(*now)[NX] = cells[t % 2], (*next)[NX] = cells[1 - t % 2];
#pragma acc parallel loop collapse(2) present(now[:NY][:NX], next[:NY][:NX])
        for (int j = 0; j < NY; j++)
            for (int i = 0; i < NX; i++) {
                const Cell *east = &now[j][(i + 1) % NX], *south = &now[(j + NY - 1) % NY][i];
                next[j][i].level = 0.7 * now[j][i].level + east->weight * east->level + south->weight * south->level;
            }
    }
    print_hash(cells, sizeof cells);
}

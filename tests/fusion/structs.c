/* Two species in an array of structs, with a member that the loop never touches, and padding. */
#include "solver.h"

typedef struct {
    double amount[2];
    char label;
    float feed;
} Cell;

int main(void)
{
    size_t cells = (size_t)NX * NY;
    Cell(*now)[NX] = calloc(cells, sizeof(Cell)), (*next)[NX] = calloc(cells, sizeof(Cell)), (*old)[NX];
    for (size_t at = 0; at < cells; at++) {
        Cell *cell = *now + at, *other = *next + at;
        cell->amount[0] = noise(at), cell->amount[1] = 0.3 * noise(at + cells);
        cell->label = at, cell->feed = 0.05 * noise(2 * at);
        other->label = 3 * at, other->feed = 0.05 * noise(3 * at);
    }
#pragma acc data copy(now[:NY][:NX], next[:NY][:NX])
    {
        double start = seconds();
        for (int t = 0; t < STEPS; t++) {
#pragma acc parallel loop collapse(2)
            for (int j = 1; j < NY - 1; j++)
                for (int i = 1; i < NX - 1; i++) {
                    const double *own = now[j][i].amount, rate = own[0] * own[1] * own[1];
                    for (int q = 0; q < 2; q++)
                        next[j][i].amount[q] = 0.2 * (own[q] + now[j][i - 1].amount[q] + now[j][i + 1].amount[q]
                                                      + now[j - 1][i].amount[q] + now[j + 1][i].amount[q])
                            + (q ? rate : -rate) + now[j][i].feed * (1 - q - own[q]);
                }
#pragma acc parallel loop collapse(2)
            for (int i = 0; i < NX; i++)
                for (int q = 0; q < 2; q++)
                    next[0][i].amount[q] = next[1][i].amount[q];
            old = now, now = next, next = old;
        }
        print_time(start, STEPS, cells);
    }
    print_hash(now, cells * sizeof(Cell));
    print_hash(next, cells * sizeof(Cell));
}

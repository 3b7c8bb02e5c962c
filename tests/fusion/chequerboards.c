/* Red-black sweeps whose colours are easy to get wrong: in a box, on a torus that may have a seam,
 * and from the remainder of a number that may be negative. */
#include "solver.h"

enum { BZ = 29, BY = 45, BX = 70, ROWS = 62, COLUMNS = 150 };

static float box[BZ][BY][BX];
static double plate[ROWS][COLUMNS];

static void in_a_box(void)
{
    float change = 0;
#pragma acc data copy(box)
    for (int sweep = 0; sweep < 36; sweep++) {
        change = 0;
#pragma acc parallel loop collapse(3) reduction(max:change)
        for (int k = 2; k < BZ - 1; k++)
            for (int j = 1; j < BY - 2; j++)
                for (int i = 1; i < BX - 1; i++)
                    if ((i + j + k) % 2 == 0) {
                        float mean = (box[k][j][i - 1] + box[k][j][i + 1] + box[k][j - 1][i]
                                      + box[k][j + 1][i] + box[k - 1][j][i] + box[k + 1][j][i]) / 6;
                        change = fmaxf(change, fabsf(mean - box[k][j][i]));
                        box[k][j][i] = mean;
                    }
#pragma acc parallel loop collapse(2)
        for (int k = 2; k < BZ - 1; k++)
            for (int j = 1; j < BY - 2; j++)
#pragma acc loop
                for (int i = 1 + (j + k) % 2; i < BX - 1; i += 2)
                    box[k][j][i] = 0.4f * (box[k][j - 1][i] + box[k + 1][j][i]) + 0.1f * box[k][j][i + 1];
    }
    printf("%.9g\n", change);
}

static void on_a_torus(int height, int width)
{
    double ring[height][width], next[height][width];
    for (int at = 0; at < height * width; at++)
        ring[at / width][at % width] = noise(at);
#pragma acc data copy(ring) create(next)
    for (int sweep = 0; sweep < 60; sweep++) {
#pragma acc parallel loop collapse(2)
        for (int j = 0; j < height; j++)
            for (int i = 0; i < width; i++)
                next[j][i] = (i ^ j) & 1 ? 0.5 * (ring[j][(i + 1) % width] + ring[j][i])
                                         : 0.5 * (ring[(j + height - 1) % height][i] + ring[j][i]);
#pragma acc parallel loop collapse(2)
        for (int j = 0; j < height; j++)
            for (int i = 0; i < width; i++)
                ring[j][i] = next[j][i];
    }
    print_hash(ring, sizeof ring);
}

static void below_zero(void)
{
#pragma acc data copy(plate)
    for (int sweep = 0; sweep < 60; sweep++)
        for (int colour = 0; colour < 2; colour++)
#pragma acc parallel loop collapse(2)
            for (int j = 1; j < ROWS - 1; j++)
                for (int i = 1; i < COLUMNS - 1; i++)
                    if (((i + j) & 1) == colour)
                        plate[j][i] = 0.45 * (plate[j][i - 1] + plate[j + 1][i]) + (i - j) % 2;
}

int main(void)
{
    for (size_t at = 0; at < sizeof box / sizeof(float); at++)
        box[at / BX / BY][at / BX % BY][at % BX] = noise(at);
    for (size_t at = 0; at < ROWS * COLUMNS; at++)
        plate[at / COLUMNS][at % COLUMNS] = noise(at);
    in_a_box(), on_a_torus(ROWS, COLUMNS), on_a_torus(ROWS + 1, COLUMNS + 1), below_zero();
    print_hash(box, sizeof box);
    print_hash(plate, sizeof plate);
}

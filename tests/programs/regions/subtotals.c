/* A long marked loop that reduces into a scalar of one outer iteration is dealt out to threads,
 * and so is one that the iteration's scalars tie to the code around it.
 * The terms are small multiples of 1/8, so every order of a sum gives the serial bits. */
#include "common.h"

enum { ROWS = 35, LONG = 1100, SIDE = 36 };

static double wide[ROWS][LONG], cube[ROWS][SIDE][SIDE], rough[ROWS][LONG], out[ROWS], grid[5][7];
static float single[ROWS];
static int start[ROWS], length[ROWS], flags[ROWS];
static unsigned bits[ROWS];

static double dot(int count, const double *u, const double *v)
{
    double sum = 0;
#pragma acc loop vector reduction(+ : sum)
    for (int k = 0; k < count; k++) // says in parallel
        sum += u[k] * v[k];
    return sum;
}

int main(int count, char **words)
{
    int rows = ROWS + 1 - count, columns = LONG - count, side = SIDE + 1 - count;
    for (int j = 0; j < ROWS; j++) {
        start[j] = j % 5, length[j] = j % 4 == 0 ? 1030 + j : j % 4 == 1 ? -3 : 9 * j;
        for (int k = 0; k < LONG; k++)
            rough[j][k] = noise(), wide[j][k] = (int)(64 * noise()) / 8.0 - 3;
        for (int k = 0; k < SIDE * SIDE; k++)
            cube[j][k / SIDE][k % SIDE] = (int)(64 * noise()) / 8.0;
    }

#pragma acc parallel loop gang
    for (int j = 0; j < rows; j++) {
        double first = wide[j][0], sum = first;
        out[j] = j;
#pragma acc loop vector reduction(+ : sum)
        for (int k = columns - 1; k >= 1; k--) // says in parallel // says subtotals
            sum += wide[j][k] * k;
        out[j] += sum * first;
    }
    SHOW(out);

#pragma acc parallel loop collapse(2)
    for (int j = 0; j < 5; j++)
        for (int i = 0; i < 6 + count; i++) // says in parallel
            grid[j][i] = dot(columns, wide[j], wide[5 + i]);
    SHOW(grid);

    // A nest, with totals of the row beside one of the whole region.
    long all = 0;
#pragma acc parallel loop gang reduction(+ : all)
    for (int m = 0; m < rows; m++) {
        float sum = 0;
        unsigned mixed = m;
#pragma acc loop worker reduction(+ : sum, all) reduction(^ : mixed)
        for (int j = 1; j < side; j++) { // says in parallel
            double weight = cube[m][j][0];
#pragma acc loop vector reduction(+ : sum, all) reduction(^ : mixed)
            for (int i = 0; i < side; i++) { // says in parallel
                sum += weight * cube[m][j][i];
                mixed ^= i * j * 2654435761u;
                all += i > j;
            }
        }
        single[m] = sum, bits[m] = mixed, all += mixed & 7;
    }
    SHOW(single), SHOW(bits), printf("%ld\n", all);

    // Each loop needs the total of the one before it, and a loop of the region's lies around all.
#pragma acc kernels
    for (int turn = 0; turn < 1 + count; turn++)
#pragma acc loop independent
        for (int j = 0; j < rows; j++) {
            double most = -1e300, sum = 0;
#pragma acc loop independent reduction(max : most)
            for (int k = 0; k < columns; k++) // says in parallel
                most = fmax(most, wide[j][k]);
#pragma acc loop independent reduction(+ : sum)
            for (int k = 0; k < columns; k++) // says in parallel
                sum += wide[j][k] -= most;
#pragma acc loop independent
            for (int k = 0; k < columns; k++) // says in parallel
                wide[j][k] += floor(sum / 1024);
        }
    SHOW(wide);

    // Rows from a table, in a branch. The short ones keep the order of their rounded sums.
#pragma acc parallel loop gang
    for (int j = 0; j < rows; j++) {
        double sum = -0.0;
        int found = 5;
        if (j % 7 == 3) {
            flags[j] = -1;
        } else {
            double scale = j % 3;
#pragma acc loop vector reduction(+ : sum) reduction(|| : found)
            for (int k = start[j]; k < start[j] + length[j]; k++) { // says in parallel
                sum += length[j] > 1000 ? wide[j][k] : rough[j][k];
                if (k == 1031)
                    found = 1;
            }
            flags[j] = found, sum *= scale;
        }
        out[j] = sum;
    }
    SHOW(out), SHOW(flags);

    // A gang's own array, and a NaN in each form of an extremum.
    rough[2][700] = rough[3][columns - 1] = NAN;
#pragma acc parallel loop gang
    for (int j = 0; j < rows; j++) {
        double work[LONG], least = j == 4 ? NAN : 2, last = 0;
#pragma acc loop vector
        for (int k = 0; k < columns; k++) // says in parallel
            work[k] = rough[j][columns - 1 - k];
#pragma acc loop vector reduction(min : least) reduction(max : last)
        for (int k = 0; k < columns; k++) { // says in parallel
            double value = work[columns - 1 - k];
            least = value < least ? value : least;
            last = MAX(last, j == 2 ? 1 : value);
        }
        out[j] = isnan(least) ? -1 : least, single[j] = isnan(last) ? -1 : last;
    }
    SHOW(out), SHOW(single);

    // A loop without a directive lies between the two, and only passes the total on.
#pragma acc parallel loop gang
    for (int m = 0; m < rows; m++) {
        double sum = m;
        for (int j = 0; j < side; j++)
#pragma acc loop vector reduction(+ : sum)
            for (int i = j % 2; i < side; i++) // says in parallel
                sum += cube[m][j][i];
        out[m] = sum;
    }
    SHOW(out);

    // Each turn of a sequential loop uses the total, and passes scalars to the next.
    for (int turns = 0; turns < 4; turns += 3) {
#pragma acc parallel loop gang reduction(+ : all)
        for (int j = 3; j < rows; j++) {
            double held = wide[j][1], value = j, last = -1;
#pragma acc loop seq
            for (int turn = 0; turn < turns; turn++) { // says in order
                double sum = value;
#pragma acc loop vector reduction(+ : sum)
                for (int k = 0; k < columns; k++) // says in parallel
                    sum += wide[j][k] * wide[turn][k];
                value = floor(sum / 4096) + held, all += turn;
                if (j % 3 == turn)
                    last = value;
#pragma acc loop vector
                for (int k = 0; k < columns; k++) // says in parallel
                    wide[j][k] = fmod(wide[j][k] + value, 64);
            }
            out[j] = value + held, single[j] = last;
        }
        SHOW(out), SHOW(single), printf("%ld\n", all);
    }

    // Scalars that a thread cannot work out again: one from a loop, and one from a cell that changes.
#pragma acc parallel loop gang
    for (int j = 0; j < rows; j++) {
        double pivot = rough[j][j], shift = 0;
        for (int k = 0; k < start[j]; k++)
            shift += rough[j][k];
#pragma acc loop vector
        for (int k = 0; k < columns / 2; k++) // says in parallel
            rough[j][k] = rough[j][k] / pivot + shift;
        pivot += rough[j][1];
        if (j % 2)
#pragma acc loop vector
            for (int k = 1; k < columns / 2; k++) // says in parallel
                rough[j][k] -= pivot;
        out[j] = shift * pivot;
    }
    rough[2][700] = rough[3][columns - 1] = 0;
    SHOW(rough), SHOW(out);

#pragma acc parallel loop gang
    for (int j = 0; j < rows; j++) {
        double sum = 0, product = 1;
#pragma acc loop vector reduction(+ : sum)
        for (int k = 0; k < 600; k++) // says in order
            sum += rough[j][k];
#pragma acc loop vector reduction(* : product)
        for (int k = 0; k < 1050; k++) // says in parallel
            product *= wide[j][k] > 4.5 ? 2 : wide[j][k] < -2.7 ? -0.5 : 1;
        out[j] = sum + product;
    }
    SHOW(out);
    return 0;
}

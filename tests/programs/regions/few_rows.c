/* A marked loop under too few iterations to fill a GPU is parallel, or else draws a warning. */
#include "common.h"

enum { LONG = 1500, MANY = 1 << 14 };

static double factors[LONG], wide[6][LONG], cube[150][5][7], sums[5][7], out[MANY];

#pragma omp declare target
static void reverse(int count, double *row)
{
    double copy[count];
#pragma omp parallel for
    for (int k = 0; k < count; k++) // says in parallel
        copy[k] = row[count - 1 - k];
#pragma omp parallel for
    for (int k = 0; k < count; k++) // says in parallel
        row[k] += 2 * copy[k];
}
#pragma omp end declare target

int main(int count, char **words)
{
    int length = LONG - count;
    fill();
    for (int k = 0; k < LONG; k++) {
        factors[k] = noise() < 0.5 ? -2 : 0.5;
        for (int j = 0; j < 6; j++)
            wide[j][k] = noise();
    }
    for (int k = 0; k < 150 * 35; k++)
        cube[k / 35][k / 7 % 5][k % 7] = noise();

    /* Powers of two give the serial bits in any order, and so does a short product. */
    double product = 3, sum = 1;
    int negative = 0;
#pragma acc parallel loop reduction(* : product) reduction(+ : negative)
    for (int k = 0; k < length; k++) { // says subtotals
        product *= factors[k];
        negative += factors[k] < 0;
        wide[5][k] += 1;
    }
    float rough = 1.1f;
#pragma acc parallel loop collapse(2) reduction(* : rough)
    for (int j = 0; j < M - 20 * count; j++)
        for (int i = 0; i < N; i++)
            rough *= 0.99f + 0.02f * (float)a[j][i];
#pragma acc parallel loop reduction(* : sum)
    for (int k = length; k < 3; k++)
        sum *= factors[k];
    printf("%a %d %a %a\n", product, negative, rough, sum);

    /* A GPU's lanes compute the terms of these, and one adds them in order. */
#pragma acc parallel loop collapse(2)
    for (int j = 0; j < 5; j++)
        for (int i = 0; i < 7 - count; i++) {
            double total = j;
#pragma acc loop vector reduction(+ : total)
            for (int k = 0; k < 150; k++)
                total += cube[k][j][i] * x[i];
            sums[j][i] = total;
        }
#pragma acc parallel loop gang reduction(+ : negative)
    for (int j = 0; j < 5; j++)
#pragma acc loop worker reduction(+ : negative)
        for (int i = 0; i <= j; i++) {
            double total = 0;
#pragma acc loop vector reduction(+ : total)
            for (int k = 0; k < 131; k++)
                total += cube[k][j][i];
            sums[j][i] -= total;
            negative += total > 65;
        }
    SHOW(sums);

    /* Private arrays move to device memory, whichever loop of the nest has them. */
    double line[150];
#pragma acc parallel loop gang collapse(2) private(line)
    for (int j = 1; j < 5; j++)
        for (int i = 0; i < 7 - count; i += 2) {
#pragma acc loop vector
            for (int k = 0; k < 150; k++) // says in parallel
                line[k] = cube[k][j][i] * j;
#pragma acc loop vector
            for (int k = 1; k < 150; k++) // says in parallel
                cube[k][j][i] = line[k] - line[k - 1];
        }
#pragma acc parallel loop gang
    for (int j = 0; j < 5; j++) {
#pragma acc loop worker private(line)
        for (int i = 0; i < 7; i++) {
#pragma acc loop vector
            for (int k = 0; k < 150; k++) // says in parallel
                line[k] = cube[k][j][i] + i;
#pragma acc loop vector
            for (int k = 0; k < 150; k++) // says in parallel
                cube[k][j][i] = line[149 - k];
        }
        out[j] = j;
    }
#pragma omp target teams distribute map(wide)
    for (int j = 0; j < 3; j++)
        reverse(length, wide[j]);
    SHOW(cube);

    /* A scalar passes down columns of different lengths. */
    double above;
#pragma acc parallel loop
    for (int i = 0; i < N; i++) // says in parallel
        for (int j = 0; j < order[i] % M; j++) {
            if (j > 0)
                b[j][i] = a[j][i] - above;
            above = a[j][i];
        }
#pragma acc parallel loop private(above)
    for (int i = 0; i < N; i++) // says in parallel
        for (int j = order[i] % 5; j < M; j++) {
            if (j > order[i] % 5)
                c[j][i] = a[j][i] + above;
            above = a[j][i];
        }
    SHOW(b), SHOW(c);

    /* The rows differ in how often they repeat it, so the host cannot do that for them. */
#pragma acc parallel loop gang
    for (int j = 0; j < 5; j++) {
        double norm = 1e9;
        while (norm > 100) {
            norm = 0;
#pragma acc loop vector reduction(max : norm)
            for (int k = 0; k < length; k++) // warns marked parallel, but runs in order
                norm = fmax(norm, 1000 * (wide[j][k] *= 0.5));
        }
    }
#pragma acc parallel loop gang
    for (int j = 0; j < MANY; j++) {
        double norm = j % 4096 ? 0 : 1e9;
        while (norm > 100) {
            norm = 0;
#pragma acc loop vector reduction(max : norm)
            for (int k = 0; k < length; k++) // says in order
                norm = fmax(norm, wide[1][k] * (out[j] + 1));
        }
        out[j] = norm;
    }
    SHOW(wide), SHOW(out);
    printf("%d\n", negative);
    return 0;
}

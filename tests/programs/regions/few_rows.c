/* A marked loop under too few iterations to fill a GPU is parallel, or else draws a warning. */
#include "common.h"

enum { LONG = 1500, MANY = 1 << 14 };

static double factors[LONG], wide[6][LONG], cube[150][5][7], sums[5][7], out[MANY];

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

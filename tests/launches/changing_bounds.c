/* Kernels whose bounds differ from each launch to the next. */
#include <stdio.h>
#include <stdlib.h>

#define N 72
static double a[N][N], cube[4][N][6], table[N][N];
static int rows[2 * N][N], lengths[2 * N];

static void show(const char *name, const double *values, int count)
{
    double sum = 0;
    for (int i = 0; i < count; i++)
        sum += values[i] * (i % 13 + 1);
    printf("%s %a\n", name, sum);
}

/* The last launch has no iteration. */
static void eliminate(int n)
{
#pragma acc data copy(a)
    for (int k = 0; k < n; k++) {
#pragma acc parallel loop collapse(2)
        for (int j = k + 1; j < n; j++)
            for (int i = k + 1; i < n; i++)
                a[j][i] -= a[j][k] * a[k][i] / a[k][k];
    }
    show("elimination", a[0], N * N);
}

static void diagonals(void)
{
    for (int d = 2; d < 2 * N - 1; d++)
        for (int j = 1; j < N; j++)
            if (d - j >= 1 && d - j < N)
                rows[d][lengths[d]++] = j;
#pragma acc data copy(table) copyin(rows)
    for (int sweep = 0; sweep < 2; sweep++)
        for (int d = 2; d < 2 * N - 1; d++) {
            int length = lengths[d];
#pragma acc parallel loop
            for (int at = 0; at < length; at++) {
                int j = rows[d][at], i = d - j;
                table[j][i] = 0.25 * (table[j - 1][i] + table[j][i - 1]) + 0.5 * table[j][i] + j;
            }
        }
    show("diagonals", table[0], N * N);
}

/* The counts stay, and the plane goes below zero. No clause names the array. */
static void planes(void)
{
    for (int k = N - 12; k > -10; k--) {
#pragma acc parallel loop collapse(2)
        for (int m = 0; m < 4; m++)
            for (int i = 0; i < 6; i++)
                cube[m][k + 10][i] = 0.5 * cube[m][k + 11][i] + m - i;
    }
    show("planes", cube[0][0], 4 * N * 6);
}

/* The window outgrows its first bound, and then stays. */
static void window(void)
{
    int n = 700, *u = calloc(n, sizeof *u);
    long total = 0;
#pragma acc data copy(u[0:n])
    for (int step = 0; step < 110; step++) {
        int end = 9 * step < n ? 9 * step : n, sum = 0;
#pragma acc parallel loop reduction(+ : sum)
        for (int i = 0; i < end; i++)
            sum += u[i] += i % 5 + 1;
        total = total * 3 % 1000003 + sum;
    }
    printf("window %ld %d\n", total, u[n - 1]);
}

/* The second half of these launches depends on its order, which only the exact numbers show. */
static void shifts(void)
{
    static int line[400];
#pragma acc data copy(line)
    for (int by = 100; by > 0; by--) {
#pragma acc kernels
        for (int i = 0; i < 50; i++)
            line[i + by] = (line[i] * 3 + by) % 1009;
    }
    int sum = 0;
    for (int i = 0; i < 400; i++)
        sum += line[i] * i;
    printf("shifts %d\n", sum);
}

static void triangles(void)
{
#pragma acc data copy(table)
    for (int k = 0; k < 50; k++) {
#pragma acc parallel loop
        for (int j = k; j < 50; j++)
#pragma acc loop
            for (int i = k; i <= j; i++)
                table[j][i] += k + 1;
    }
    show("triangles", table[0], N * N);
}

int main(void)
{
    for (int j = 0; j < N; j++)
        for (int i = 0; i < N; i++)
            a[j][i] = (j * 7 + i * 3) % 11 + 200 * (i == j);
    eliminate(48);
    diagonals();
    planes();
    window();
    shifts();
    triangles();
    return 0;
}

/* Arrays as people declare them: variable-length, as parameters, through typedefs and casts. */
#include "check.h"

#define NI 23
#define NJ 31

typedef double row[NJ];

/* As in PolyBench: the clause takes its extents from the declaration. */
static void declared(int n, double A[NI][NJ], double B[NI][NJ])
{
    int i, j;
#pragma acc data copy(A) copyin(B)
#pragma acc parallel
    {
#pragma acc loop
        for (i = 1; i < n - 1; i++)
#pragma acc loop
            for (j = 1; j < NJ - 1; j++)
                A[i][j] = 0.2 * (B[i][j] + B[i][j - 1] + B[i][1 + j] + B[1 + i][j] + B[i - 1][j]);
    }
}

static double corner(int m, const double a[][m], int i, int j) { return a[i - 1][j - 1] + sizeof a[0]; }

static void variable(int n, int m, double a[restrict n][m], const double b[restrict n][m])
{
    int columns = m;
    m = 1; /* The type keeps the length that it was declared with. */
#pragma acc parallel loop collapse(2) copy(a) copyin(b[:n][:])
    for (int i = 1; i < n; i++)
        for (int j = 1; j < columns; j++)
            a[i][j] += corner(columns, b, i, j) * m;
}

static void cast(int l, int n, int m, void *memory)
{
    typedef double plane[n][m];
    double(*cube)[n][m] = memory;
    double *flat = memory;
#pragma acc kernels copy(cube[0:l])
    for (int k = 0; k < l; k++)
        for (int i = 0; i < n; i++)
            for (int j = 0; j < m; j++)
                cube[k][i][j] += k * 100 + i * 10 + j;
#pragma acc parallel loop copy(flat[:l * n * m])
    for (int k = 0; k < l; k++) {
        double(*lines)[m] = (double(*)[m])(flat + k * n * m);
        lines[1][2] = ((plane *)flat)[k][2][1];
        (*(lines + 2))[0] = sizeof(plane) / sizeof *lines;
    }
}

static double weight(int k)
{
    static const double table[] = {0.5, 0.25, [4] = 2, 3};
    return table[k];
}

int main(int argc, char **argv)
{
    int n = NI + argc - 1, m = NJ + argc - 1;
    row *a = (row *)noisy(NI * NJ, 1), *b = (row *)noisy(NI * NJ, 2);
    declared(n, a, b);
    variable(n, m, a, b);
    show_bytes("a", a, NI * sizeof *a);
    cast(3, 5, 7, b);
    show_bytes("b", b, NI * sizeof *b);

    double stack[n][m], scratch[m], *work = malloc(m * sizeof *work);
    const int offsets[3][2] = {{-1, 0}, {1}, 0, 1};
    memset(stack, 0, sizeof stack);
#pragma acc parallel loop private(scratch, work[0:m]) copyin(a[0:n])
    for (int i = 1; i < n - 1; i++) {
        double own[m], zeros[100] = {1};
        int steps[2][3] = {1, 2, 3, {4}};
        for (int j = 0; j < m; j++)
            own[j] = scratch[j] = work[j] = a[i][j] * weight(j % 6);
        for (int j = 1; j < m - 1; j++)
            for (int d = 0; d < 3; d++)
                stack[i][j] += a[i + offsets[d][0]][j + offsets[d][1]] * own[j - 1] + scratch[j + 1] * work[m - 1 - j]
                    + steps[j % 2][d] + zeros[j * d] + (int[]){7, 8, 9}[d];
    }
    SHOW(stack);

    /* Time levels behind an array of pointers, and a pointer into the middle of a block. */
    double *level[2] = {noisy(n, 3), noisy(n, 4)}, *shifted = noisy(n + 2, 5) + 1;
#pragma acc data copy(level[0][0:n], level[1][:n]) copyin(shifted[-1:n + 2])
    for (int t = 0; t < 5; t++) {
#pragma acc parallel loop
        for (int i = 0; i < n; i++)
            level[(t + 1) % 2][i] = level[t % 2][i] + shifted[i - 1] - shifted[i + 1];
    }
    show_bytes("level", level[1], n * sizeof(double));

    long histogram[5] = {7};
    int seed[2] = {1, 2};
#pragma acc parallel loop reduction(+:histogram) firstprivate(seed)
    for (int i = 0; i < n; i++) {
        seed[1] = i;
        histogram[i * i % 5] += seed[0] + seed[1];
    }
    SHOW(histogram);

#pragma acc parallel loop copyin(a[0:n])
    for (int i = 0; i < n; i++) {
        float narrow = a[i][0];
        unsigned bits, ones[3];
        memcpy(&bits, &narrow, sizeof bits);
        memset(ones, 1, 11);
        memset(stack[i], 0, m * sizeof(double));
        memcpy(stack[i], a[i], i * sizeof(double));
        stack[i][m - 1] = bits + ones[1];
    }
    SHOW(stack);

    /* One array under two clauses. */
#pragma acc parallel loop copyout(work[0:m]) copyin(work[0:m])
    for (int j = 0; j < m; j++)
        work[j] = j;
#pragma acc parallel loop copyin(work[0:m]) copyout(work[1:m - 1])
    for (int j = 1; j < m; j++)
        work[j] *= 2;
    show_bytes("work", work, m * sizeof *work);
    return 0;
}

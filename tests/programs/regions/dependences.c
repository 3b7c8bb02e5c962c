/* Which loops may run in parallel, when no directive promises it or one does. */
#include "common.h"

static void flat(int rows, int columns, int pitch, double *to, const double *from)
{
#pragma acc kernels copy(to[0:rows * pitch]) copyin(from[0:rows * pitch])
    {
        for (int j = 1; j < rows - 1; j++) // says proven
            for (int i = 1; i < columns - 1; i++) // says proven
                to[j * columns + i] = from[j * columns + i - 1] + from[(j + 1) * columns + i];
        for (int j = 0; j < rows; j++) // says if the sizes
            for (int i = 0; i < columns; i++)
                to[j * pitch + i] += 1;
        for (int i = 0; i < columns; i++) // says proven
            for (int j = 1; j < rows; j++) // says runs in order
                to[j * columns + i] += to[(j - 1) * columns + i];
    }
}

static void shift(int n, double *to, const double *from)
{
#pragma acc kernels present(to[0:n], from[0:n])
    for (int i = 0; i < n; i++) // says in parallel
        to[i] = from[i] + 1;
}

int main(void)
{
    fill();
    flat(M, N, N, &a[0][0], &b[0][0]);
    flat(M, N - 5, N - 3, &c[0][0], &c[0][0]);
#pragma acc data copy(x)
    shift(N - 1, x + 1, x);

#pragma acc kernels
    for (int j = 1; j < M; j++) // says `a` is written at line 38, and read at line 38
        for (int i = 1; i < N; i++) // says runs in order
            a[j][i] = (a[j - 1][i] + a[j][i - 1]) / 2;
#pragma acc kernels
    for (int i = 0; i < N; i++) // says mark the loop `independent`
        y[order[i] / 2] += x[i];
#pragma acc kernels
    for (int i = 1; i < N - 1; i += 2) // says proven
        x[i] = x[i - 1] + x[i + 1];
#pragma acc kernels
    for (int i = 0; i < N / 2; i++) // says proven
        y[i] = y[N - 1 - i];
#pragma acc kernels
    for (int k = 0; k < M; k++) // says runs in order
        for (int j = k + 1; j < M; j++) // says in parallel
            for (int i = k + 1; i < M; i++) // says in parallel
                b[j][i] -= b[j][k] * b[k][i] / 64;
#pragma acc kernels
    for (int t = 0; t < M - 1; t++) // says runs in order
        for (int i = 0; i < N; i++) // says in parallel
            c[t + 1][i] = c[t][(i + 1) % N] / 2;

    /* None of these is a proven race. */
#pragma acc parallel loop
    for (int i = 1; i < N; i++) // says as its directive says
        if (i % 2)
            x[i] += x[i - 1];
#pragma acc parallel loop collapse(2)
    for (int j = 0; j < M; j++)
        for (int i = 1; i < N; i++) { // says in parallel
            a[j][0] = j;
            a[j][i] += 1;
        }
#pragma acc parallel loop
    for (int i = 0; i < N; i++) // says as its directive says
        y[order[i]] *= x[i];
    show_all();
    return 0;
}

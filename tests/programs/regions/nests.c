/* How deep a nest becomes, and when a loop is cut into several. */
#include "common.h"

static void scale_rows(int rows, double (*grid)[N], const double *factors)
{
#pragma acc parallel loop present(grid[0:rows][0:N], factors[0:rows])
    for (int j = 0; j < rows; j++) { // says if any of `factors`, `grid` share
        double factor = factors[j];
        for (int i = 0; i < N; i++) // says in parallel
            grid[j][i] *= factor;
    }
}

static void two_sweeps(double (*to)[N], double (*from)[N])
{
#pragma acc kernels present(to[0:M - 1][0:N], from[0:M - 1][0:N])
    for (int j = 0; j < M - 1; j++) { // says cut into 4 kernels
        to[j][0] = 1;
        for (int i = 1; i < N; i++) // says in parallel
            to[j][i] = from[j][i - 1] / 2;
        for (int i = 0; i < N; i++) // says in parallel
            from[j][i] += to[j][N - 1 - i];
        to[j][1] = from[j][2];
    }
}

int main(void)
{
    fill();
#pragma acc data copy(a, b, x)
    {
        scale_rows(M, a, x);
        scale_rows(1, a, &a[0][5]);
        two_sweeps(a, b);
        two_sweeps(a, a + 1);
    }

#pragma acc parallel loop
    for (int j = 0; j < M; j++) {
        double pivot = c[j][3];
        for (int i = 0; i < N; i++) // says shares values
            c[j][i] /= pivot;
    }
#pragma acc parallel loop
    for (int j = 0; j < M; j++) {
        int start;
        if (j % 3)
            start = 1;
        else
            start = j;
        for (int i = start; i < N; i++) // says in parallel
            a[j][i] += start;
    }
#pragma acc parallel loop
    for (int j = 0; j < M; j++) { // says cut into 2 kernels
        if (j == 0 || j == M - 1) {
            for (int i = 0; i < N; i++) // says in parallel
                b[j][i] = 0;
            continue;
        }
        for (int i = 1; i < N; i++) // says in parallel
            b[j][i] = a[j - 1][i] + a[j + 1][i - 1];
    }
#pragma acc parallel loop
    for (int j = 0; j < M; j++) {
        double sum = 0;
        for (int i = 0; i < N; i++) // says reduces into `sum`
            sum += a[j][i];
        y[j] = sum;
        for (int i = 0; i < N; i++) // says in parallel
            c[j][i] += 1;
    }
#pragma acc parallel loop
    for (int j = 0; j < M; j++)
        for (int q = 0; q < 3; q++) // says short
            c[j][q] = q;
#pragma acc parallel loop
    for (int j = 0; j < M; j++)
        for (int i = 0; i < order[j]; i++) // says runs in order
            b[j][i] += 2;

    static double cube[5][M][N];
#pragma acc parallel loop
    for (int k = 0; k < 5; k++) // says over k (5), j (36), i (45)
#pragma acc loop seq
        for (int j = 1; j < M; j++) // says runs in order
#pragma acc loop vector
            for (int i = 0; i < N; i++) // says in parallel
                cube[k][j][i] = cube[k][j - 1][i] / 2 + a[j][i];
#pragma acc parallel loop
    for (int k = 0; k < 5; k++)
        for (int j = 1; j < M; j++) // says runs in order
#pragma acc loop vector
            for (int i = 0; i < N; i++) // says if the sizes
                cube[k][j][i] += cube[k][j - 1][order[i]] / 2;
    SHOW(cube);

    static int bounds[2];
#pragma acc kernels
    {
        bounds[0] = order[1], bounds[1] = order[5];
#pragma acc loop independent collapse(2)
        for (int j = 0; j < bounds[0]; j++) // says in parallel
            for (int i = 0; i < bounds[1]; i++) // says in parallel
                a[j][i] = -1;
    }
    show_all();
    return 0;
}

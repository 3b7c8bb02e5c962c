/* Rows behind pointers, mapped as sections and by hand. */
#include "check.h"

enum { N = 9, M = 21, P = 5 };

struct cell {
    int count;
    double *values;
    float *weights;
};

struct mesh {
    struct cell *cells;
};

static double **scattered(int seed)
{
    double **rows = malloc(N * sizeof *rows);
    for (int j = N; j--;)
        rows[j] = noisy(M + j, seed + j);
    return rows;
}

static void show_rows(const char *name, double **rows)
{
    for (int j = 0; j < N; j++)
        show_bytes(name, rows[j], M * sizeof **rows);
}

static double across(double **u, int j, int i)
{
    const double *above = u[j - 1], *below = u[j + 1];
    return above[i] + below[i];
}

int main(void)
{
    double **a = scattered(10), **b = scattered(20);
#pragma acc data copy(a[0:N][0:M]) copyout(b[1:N - 2][1:M - 2])
    for (int step = 0; step < 3; step++) {
#pragma acc kernels
        {
            for (int j = 1; j < N - 1; j++)
                for (int i = 1; i < M - 1; i++)
                    b[j][i] = 0.25 * (across(a, j, i) + a[j][i - 1] + a[0][i + 1]);
            for (int j = 1; j < N - 1; j++)
                for (int i = 1; i < M - 1; i++)
                    a[j][i] = b[j][i];
        }
#pragma acc update self(a[3][0:M])
        a[3][4] += 1;
#pragma acc update device(a[3][4:1])
    }
    show_rows("a", a);
    show_rows("b", b);

    float ***cube = malloc(N * sizeof *cube);
    for (int k = 0; k < N; k++) {
        cube[k] = malloc(P * sizeof **cube);
        for (int j = 0; j < P; j++)
            cube[k][j] = malloc(M * sizeof ***cube);
    }
#pragma acc parallel loop collapse(3) copyout(cube[0:N][0:P][0:M])
    for (int k = 0; k < N; k++)
        for (int j = 0; j < P; j++)
            for (int i = 0; i < M; i++)
                cube[k][j][i] = 100 * k + 10 * j + i;
    for (int k = 0; k < N; k++)
        show_bytes("cube", cube[k][k % P], M * sizeof ***cube);

    struct mesh mesh = {malloc(N * sizeof *mesh.cells)};
    for (int j = 0; j < N; j++)
        mesh.cells[j] = (struct cell){j + 1, noisy(j + 1, j), calloc(j + 1, sizeof(float))};
#pragma acc enter data copyin(mesh, mesh.cells[0:N])
    for (int j = 0; j < N; j++) {
#pragma acc enter data copyin(mesh.cells[j].values[0:j + 1]) create(mesh.cells[j].weights[0:j + 1])
    }
    for (int round = 0; round < 2; round++) {
#pragma acc parallel loop present(mesh)
        for (int j = 0; j < N; j++)
            for (int i = 0; i < mesh.cells[j].count; i++)
                mesh.cells[j].weights[i] = mesh.cells[j].values[i] += j;
    }
    for (int j = 0; j < N; j++) {
        struct cell *cell = &mesh.cells[j];
#pragma acc exit data copyout(cell->values[0:j + 1], cell->weights[0:j + 1]) detach(cell->values)
        show_bytes("values", cell->values, cell->count * sizeof(double));
        show_bytes("weights", cell->weights, cell->count * sizeof(float));
    }
#pragma acc exit data delete(mesh.cells[0:N], mesh)

    /* The table first, and then its rows one by one. */
    double **ragged = malloc(N * sizeof *ragged);
#pragma acc enter data create(ragged[0:N])
    for (int j = 0; j < N; j++) {
        ragged[j] = noisy(j + 2, j);
#pragma acc enter data copyin(ragged[j:1][0:j + 2])
    }
#pragma acc parallel loop present(ragged)
    for (int j = 0; j < N; j++)
        ragged[j][j + 1] += ragged[j][0];
    for (int j = 0; j < N; j++) {
#pragma acc exit data copyout(ragged[j:1][0:j + 2])
        show_bytes("ragged", ragged[j], (j + 2) * sizeof(double));
    }
#pragma acc exit data delete(ragged[0:N])
    return 0;
}

/* Diffusion in a box whose ranks pass each other faces in device memory. The argument picks the axis that is cut, and the calls.
   The axis wraps around, but with `WALLS` it ends at MPI_PROC_NULL. Without MPI there is one rank, which gives the expected output. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#ifdef _OPENACC
#include <mpi.h>
#endif
#ifndef N
#define N 24
#endif
#ifndef STEPS
#define STEPS 24
#endif

enum { PLANES, ROWS, COLUMNS, PACKED, WALLS };

static int way, axis, rank, ranks = 1, own[3] = {N, N, N}, size[3], pitch[3], cells;
static double *out, *in;

static void copy_face(double *to, int to_layer, const double *from, int from_layer, int to_packed, int from_packed)
{
    int a = pitch[axis == 0], b = pitch[axis == 2 ? 1 : 2], across = pitch[axis];
#pragma acc parallel loop collapse(2) default(present)
    for (int j = 0; j < N; j++)
        for (int i = 0; i < N; i++)
            to[to_packed ? (to_layer * N + j) * N + i : to_layer * across + (j + 1) * a + (i + 1) * b] =
                from[from_packed ? (from_layer * N + j) * N + i : from_layer * across + (j + 1) * a + (i + 1) * b];
}

#ifdef _OPENACC
static MPI_Datatype face;

static void exchange(double *u)
{
    int last = own[axis], below = (rank + ranks - 1) % ranks, above = (rank + 1) % ranks, step = pitch[axis];
    MPI_Comm world = MPI_COMM_WORLD;
    MPI_Request requests[4];
    if (way == PACKED) {
        double *o = out, *i = in;
        copy_face(o, 0, u, 1, 1, 0), copy_face(o, 1, u, last, 1, 0);
#pragma omp target data use_device_ptr(o, i)
        {
            MPI_Sendrecv(o, N * N, MPI_DOUBLE, below, 0, i + N * N, N * N, MPI_DOUBLE, above, 0, world, MPI_STATUS_IGNORE);
            MPI_Sendrecv(o + N * N, N * N, MPI_DOUBLE, above, 1, i, N * N, MPI_DOUBLE, below, 1, world, MPI_STATUS_IGNORE);
        }
        copy_face(u, 0, i, 0, 0, 1), copy_face(u, last + 1, i, 1, 0, 1);
        return;
    }
#pragma acc host_data use_device(u)
    if (way == WALLS) {
        below = rank > 0 ? below : MPI_PROC_NULL, above = rank < ranks - 1 ? above : MPI_PROC_NULL;
        MPI_Sendrecv(u + step, 1, face, below, 0, u + (last + 1) * step, 1, face, above, 0, world, MPI_STATUS_IGNORE);
        MPI_Sendrecv(u + last * step, 1, face, above, 1, u, 1, face, below, 1, world, MPI_STATUS_IGNORE);
    } else {
        MPI_Irecv(u + (last + 1) * step, 1, face, above, 0, world, requests);
        MPI_Irecv(u, 1, face, below, 1, world, requests + 1);
        MPI_Isend(u + step, 1, face, below, 0, world, requests + 2);
        MPI_Isend(u + last * step, 1, face, above, 1, world, requests + 3);
        MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
    }
}
#else
static void exchange(double *u)
{
    if (way != WALLS)
        copy_face(u, 0, u, own[axis], 0, 0), copy_face(u, own[axis] + 1, u, 1, 0, 0);
}
#endif

static void advance(const double *restrict u, double *restrict change, double *restrict v)
{
    int nz = own[0], ny = own[1], nx = own[2], z = pitch[0], y = pitch[1];
#pragma acc parallel loop collapse(3) default(present)
    for (int k = 1; k <= nz; k++)
        for (int j = 1; j <= ny; j++)
            for (int i = 1; i <= nx; i++) {
                int c = k * z + j * y + i;
                change[c] = u[c - z] + 0.9 * u[c + z] + u[c - y] + 1.1 * u[c + y] + 0.8 * u[c - 1] + 1.2 * u[c + 1] - 6 * u[c];
            }
#pragma acc parallel loop collapse(3) default(present)
    for (int k = 1; k <= nz; k++)
        for (int j = 1; j <= ny; j++)
            for (int i = 1; i <= nx; i++)
                v[k * z + j * y + i] = u[k * z + j * y + i] + 0.1 * change[k * z + j * y + i];
}

/* The number of a cell in the whole box, or -1 for a ghost. */
static long place(int c)
{
    long number = 0;
    for (int d = 0; d < 3; d++) {
        int at = c / pitch[d] % size[d] - 1;
        if (at < 0 || at == own[d])
            return -1;
        number = number * N + at + (d == axis ? N * rank / ranks : 0);
    }
    return number;
}

static double seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + 1e-9 * now.tv_nsec;
}

int main(int argc, char **argv)
{
#ifdef _OPENACC
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
#endif
    way = argc > 1 ? atoi(argv[1]) : PLANES;
    axis = way == ROWS ? 1 : way == COLUMNS || way == PACKED ? 2 : 0;
    own[axis] = N * (rank + 1) / ranks - N * rank / ranks;
    cells = 1;
    for (int d = 2; d >= 0; d--)
        pitch[d] = cells, size[d] = own[d] + 2, cells *= size[d];
#ifdef _OPENACC
    int part[3] = {N, N, N}, first[3] = {1, 1, 1};
    part[axis] = 1, first[axis] = 0;
    if (axis == 0)
        MPI_Type_contiguous(pitch[0], MPI_DOUBLE, &face);
    else
        MPI_Type_create_subarray(3, size, part, first, MPI_ORDER_C, MPI_DOUBLE, &face);
    MPI_Type_commit(&face);
#endif
    double *u = calloc(cells, 8), *v = calloc(cells, 8), *change = calloc(cells, 8), start = 0, took;
    out = calloc(2 * N * N, 8), in = calloc(2 * N * N, 8);
    for (int c = 0; c < cells; c++)
        u[c] = (place(c) + 1) * 37 % 101;
#pragma acc data copy(u[0:cells], v[0:cells]) create(change[0:cells], out[0:2 * N * N], in[0:2 * N * N])
    {
        for (int step = 0; step < STEPS; step += 2) {
            start = step == STEPS / 2 ? seconds() : start;
            exchange(u), advance(u, change, v);
            exchange(v), advance(v, change, u);
        }
        took = seconds() - start;
    }
    uint64_t sum = 0, bits;
    for (int c = 0; c < cells; c++)
        sum += (place(c) + 1) * *(uint64_t *)memcpy(&bits, u + c, sizeof bits);
#ifdef _OPENACC
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
    MPI_Finalize();
#endif
    if (rank == 0) {
        fprintf(stderr, "loop_seconds %f steps %d cells %d\n", took, STEPS / 2, N * N * N);
        printf("%016llx\n", (unsigned long long)sum);
    }
}

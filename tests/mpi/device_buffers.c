/* Device addresses in each kind of MPI call. Every rank checks what it gets. */
#include <mpi.h>
#include <openacc.h>
#include <stdio.h>
#include <stdlib.h>

enum { N = 64, MOST_RANKS = 8 };
static double out[N * MOST_RANKS], in[N * MOST_RANKS];
static int rank, ranks, previous, next;

/* Only on the device, so that a call which used the host's arrays would show. */
static void fill(int round)
{
#pragma acc parallel loop present(out, in) firstprivate(rank)
    for (int i = 0; i < N * MOST_RANKS; i++)
        out[i] = 1000 * rank + i + 0.5 * round, in[i] = -1;
}

/* The place of a cell in the box below, or -1. */
static int in_box(int i)
{
    int z = i / 16 - 1, y = i / 4 % 4 - 1, x = i % 4 - 2;
    return z >= 0 && y >= 0 && y < 2 && x >= 0 ? 4 * z + 2 * y + x : -1;
}

#define CHECK(name, count, expected)                                   \
    do {                                                               \
        _Pragma("acc update self(in)") int wrong = 0, all;             \
        for (int i = 0; i < (count); i++)                              \
            wrong += in[i] != (expected);                              \
        MPI_Reduce(&wrong, &all, 1, MPI_INT, MPI_SUM, 0, world);       \
        if (rank == 0)                                                 \
            printf("%s: %d wrong\n", name, all);                       \
    } while (0)

int main(int argc, char **argv)
{
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm world = MPI_COMM_WORLD;
    MPI_Comm_rank(world, &rank);
    MPI_Comm_size(world, &ranks);
    previous = (rank + ranks - 1) % ranks, next = (rank + 1) % ranks;
    acc_set_device_num(rank % acc_get_num_devices(acc_get_device_type()), acc_get_device_type());
#pragma acc enter data create(out, in)
    double *from = acc_deviceptr(out), *to = acc_deviceptr(in);
    MPI_Request requests[2];

    fill(0);
#pragma acc host_data use_device(out, in)
    MPI_Sendrecv(out + 1, N / 2, MPI_DOUBLE, next, 0, in, N, MPI_DOUBLE, previous, 0, world, MPI_STATUS_IGNORE);
    CHECK("a short message", N, i < N / 2 ? 1000 * previous + i + 1 : -1);

    fill(0);
    MPI_Datatype column;
    MPI_Type_vector(N / 4, 1, 4, MPI_DOUBLE, &column);
    MPI_Type_commit(&column);
    MPI_Irecv(to, 1, column, previous, 1, world, &requests[0]);
    MPI_Isend(from, 1, column, next, 1, world, &requests[1]);
    MPI_Type_free(&column);
#pragma acc parallel loop present(in)
    for (int i = 1; i < N; i += 4)
        in[i] = 7;
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    CHECK("a column", N, i % 4 == 0 ? 1000 * previous + i : i % 4 == 1 ? 7 : -1);

    /* It ends within a row of its room, which has two pitches. */
    fill(0);
    MPI_Datatype box, scattered;
    MPI_Type_create_subarray(3, (int[]){4, 4, 4}, (int[]){3, 2, 2}, (int[]){1, 1, 2}, MPI_ORDER_C, MPI_DOUBLE, &box);
    MPI_Type_commit(&box);
    MPI_Status status;
    int count;
    MPI_Sendrecv(from, 7, MPI_DOUBLE, next, 3, to, 1, box, previous, 3, world, &status);
    MPI_Get_elements(&status, box, &count);
    CHECK("a part of a box", N, count == 7 && in_box(i) >= 0 && in_box(i) < 7 ? 1000 * previous + in_box(i) : -1);

    fill(0);
    MPI_Sendrecv(from, 1, box, rank, 4, to, 1, box, rank, 4, world, &status);
    MPI_Sendrecv_replace(to, 1, box, next, 5, previous, 5, world, &status);
    CHECK("a box that is passed on", N, in_box(i) >= 0 ? 1000 * previous + i : -1);

    fill(0);
    MPI_Type_indexed(3, (int[]){2, 1, 3}, (int[]){9, 0, 20}, MPI_DOUBLE, &scattered);
    MPI_Type_commit(&scattered);
    MPI_Irecv(to, 1, scattered, previous, 6, world, &requests[0]);
    MPI_Isend(from, 1, scattered, next, 6, world, &requests[1]);
#pragma acc serial present(in)
    in[5] = 7;
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    CHECK("scattered cells", N, i == 0 || i == 9 || i == 10 || (i >= 20 && i < 23) ? 1000 * previous + i : i == 5 ? 7 : -1);

    MPI_Recv_init(to, N, MPI_DOUBLE, previous, 2, world, &requests[0]);
    MPI_Send_init(from, N, MPI_DOUBLE, next, 2, world, &requests[1]);
    for (int round = 1; round <= 2; round++) {
        fill(round);
        MPI_Startall(2, requests);
        for (int index = 0; index != MPI_UNDEFINED;)
            MPI_Waitany(2, requests, &index, MPI_STATUS_IGNORE);
        CHECK("a persistent request", N, 1000 * previous + i + 0.5 * round);
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);

    fill(0);
    MPI_Allreduce(from, to, N, MPI_DOUBLE, MPI_MAX, world);
    MPI_Allreduce(MPI_IN_PLACE, to, N, MPI_DOUBLE, MPI_SUM, world);
    CHECK("reductions", N, ranks * (1000.0 * (ranks - 1) + i));

    MPI_Alltoall(from, N, MPI_DOUBLE, to, N, MPI_DOUBLE, world);
    CHECK("all to all", N * ranks, 1000 * (i / N) + N * rank + i % N);

    int counts[MOST_RANKS], starts[MOST_RANKS];
    for (int other = 0; other < ranks; other++)
        counts[other] = 2, starts[other] = 3 * other;
    fill(0);
    MPI_Gatherv(from, 2, MPI_DOUBLE, to, counts, starts, MPI_DOUBLE, ranks - 1, world);
    MPI_Bcast(to, 3 * ranks, MPI_DOUBLE, ranks - 1, world);
    CHECK("gathered and broadcast", 3 * ranks, i % 3 == 2 ? -1 : 1000 * (i / 3) + i % 3);

    if (argc > 1 && rank == ranks - 1)
        exit(atoi(argv[1]));
    MPI_Finalize();
}

/* One thread receives into device memory while another's messages come and go, whose requests get the same handles. */
#include <mpi.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

enum { N = 1 << 16, PARTS = 4, ROUNDS = 300 };
static double out[N], in[PARTS][N];
static atomic_int is_over;

static void *chatter(void *unused)
{
    for (int sent = 0, received; !is_over;) {
        MPI_Request requests[2];
        MPI_Irecv(&received, 1, MPI_INT, 0, 0, MPI_COMM_SELF, requests);
        MPI_Isend(&sent, 1, MPI_INT, 0, 0, MPI_COMM_SELF, requests + 1);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    }
    return unused;
}

int main(int argc, char **argv)
{
    int provided, wrong = 0;
    pthread_t other;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    pthread_create(&other, NULL, chatter, NULL);
#pragma acc data create(in)
    for (int round = 1; round <= ROUNDS; round++) {
        MPI_Request requests[PARTS];
        out[N - 1] = round;
#pragma acc host_data use_device(in)
        for (int part = 0; part < PARTS; part++)
            MPI_Irecv(in[part], N, MPI_DOUBLE, MPI_ANY_SOURCE, part, MPI_COMM_WORLD, requests + part);
        for (int part = 0; part < PARTS; part++)
            MPI_Send(out, N, MPI_DOUBLE, 0, part, MPI_COMM_WORLD);
        MPI_Waitall(PARTS, requests, MPI_STATUSES_IGNORE);
#pragma acc parallel loop present(in) reduction(+:wrong)
        for (int part = 0; part < PARTS; part++)
            wrong += in[part][N - 1] != round;
    }
    is_over = 1;
    pthread_join(other, NULL);
    printf("beside another thread: %d wrong\n", wrong);
    MPI_Finalize();
}

/* A program that looks for plug-ins which are not there. The loader keeps a message for each failure, and frees it at the next lookup. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/times.h>

#define N 64
#define THREADS 3

static atomic_int is_over;

static void *churn(void *unused)
{
    while (!is_over) {
        void *volatile block = malloc(100);
        free(block);
    }
    return unused;
}

int main(void)
{
    double *u = malloc(N * sizeof *u);
    for (int i = 0; i < N; i++)
        u[i] = i;
#pragma acc parallel loop
    for (int i = 0; i < N; i++)
        u[i] *= 2;

    pthread_t threads[THREADS];
    for (int t = 0; t < THREADS; t++)
        pthread_create(&threads[t], NULL, churn, NULL);
    int missing = 0;
    for (int turn = 0; turn < 20000; turn++)
        missing += !dlsym(RTLD_DEFAULT, "no_such_plug_in");
    is_over = 1;
    for (int t = 0; t < THREADS; t++)
        pthread_join(threads[t], NULL);
    printf("%d missing, u[%d] = %g\n", missing, N - 1, u[N - 1]);

    /* Each of these calls is the first of its kind in the process. */
    struct tms clocks;
    struct rusage usage;
    dlopen("libno_such_plug_in.so", RTLD_NOW);
    times(&clocks);
    getrusage(RUSAGE_SELF, &usage);
    const char *message = dlerror();
    printf("the message is %s\n", message && strstr(message, "no_such_plug_in") ? "kept" : "lost");
    free(u);
    return 0;
}

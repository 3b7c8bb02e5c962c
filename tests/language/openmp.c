/* OpenMP offload, host OpenMP beside it, and loops that both dialects annotate. */
#include "check.h"
#ifdef _OPENACC
#include <omp.h>
#else
#define omp_get_thread_num() 0
#endif

#define N 200

#pragma omp declare target
static double weights[3] = {0.25, 0.5, 0.25};
static double blend(const double *u, int i) { return weights[0] * u[i - 1] + weights[1] * u[i] + weights[2] * u[i + 1]; }
#pragma omp end declare target

static long offsets[4] = {3, 1, 4, 1};
#pragma omp declare target(offsets)

static void fill(double *u)
{
#pragma omp for
    for (int i = 0; i < N; i++)
        u[i] = i % 7 + offsets[i % 4];
}

static int slot(void) { return omp_get_thread_num(); }

int main(void)
{
    /* OpenMP has one count of references, so `delete` ends a data region too. */
    static int twice[4], ends[2];
#pragma omp target data map(to: twice)
    {
#pragma omp target exit data map(delete: twice)
        twice[1] = 7;
#pragma omp target teams distribute lastprivate(ends)
        for (int i = 0; i < 40; i++)
            ends[0] = i, ends[1] = twice[1] + ends[0];
    }
    SHOW(ends);

    double a[N], b[N] = {0}, *c = noisy(N, 1), scratch[1][2];
    int counts[5] = {0}, last = -1, forgotten = 0, seen = 0;
    char bytes[3] = {0};

#pragma omp target parallel map(from: a)
    fill(a);

#pragma omp target data map(to: a) map(tofrom: b, c[0:N])
    {
        weights[1] = 0.375;
#pragma omp target update to(weights[1:1])
#pragma omp target teams distribute parallel for simd nowait depend(out: b) lastprivate(last)
        for (int i = 1; i < N - 1; i++)
            b[i] = blend(a, last = i);
#pragma omp taskwait

        a[5] = 100;
#pragma omp target teams loop map(always, to: a) map(always, from: b[5:1])
        for (int i = 0; i < N; i++)
            b[i] += a[i];
        printf("always %g, last %d\n", b[5], last);

        /* Every iteration has the same slot, so they must not run at once. */
#pragma omp target teams distribute parallel for map(alloc: scratch)
        for (int i = 0; i < N; i++) {
            scratch[slot()][i % 2] = c[i];
            c[i] = 2 * scratch[slot()][i % 2];
        }
    }
    SHOW(b);
    show_bytes("c", c, N * sizeof *c);

#pragma omp target map(tofrom: seen)
#pragma omp teams
    {
#pragma omp distribute parallel for
        for (int i = 0; i < N; i++) {
#pragma omp critical(tally)
            counts[i % 5] += i;
#pragma omp atomic update seq_cst
            bytes[i % 3]++;
            forgotten += i;
        }
#pragma omp parallel
#pragma omp single
        seen = 7;
    }
    printf("seen %d, forgotten %d\n", seen, forgotten);
    SHOW(counts);
    SHOW(bytes);

    for (int on_device = 0; on_device < 2; on_device++) {
        double row[4];
#pragma omp target teams distribute parallel for private(row) if(target: on_device) if(parallel: 0)
        for (int i = 0; i < N; i++) {
            for (int k = 0; k < 4; k++)
                row[k] = a[i] + k;
            a[i] = row[i % 4];
        }
    }

#pragma omp target teams distribute parallel for map(to: a)
#pragma acc parallel loop copy(a)
    for (int i = 0; i < N; i++)
        a[i] += 1;

    double total = 0;
#pragma omp parallel for reduction(+: total) schedule(dynamic, 4)
    for (int i = 0; i < N; i++)
        total += a[i];
    printf("total %.17g\n", total);
    return 0;
}

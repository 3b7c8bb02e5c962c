/* Time loops with no data region, whose host code looks at the arrays in every way. */
#ifdef _OPENACC
#include <accelmath.h>
#else
#include <math.h>
#endif

#include "check.h"

#define N 300
static double a[N], b[N], history[40];
static struct { double rate; int spare[8]; } settings = {0.25};

static double rate_of(const void *any) { return *(const double *)any; }

static void smooth(double *to, const double *from, int n)
{
    double weights[3] = {0.25, 0.5, 0.25}, local[N];
#pragma acc parallel loop copyin(from[0:n]) copyout(local[1:n - 2])
    for (int i = 1; i < n - 1; i++)
        local[i] = weights[0] * from[i - 1] + weights[1] * from[i] + weights[2] * from[i + 1];
#pragma acc parallel loop copyin(local[1:n - 2]) copyout(to[1:n - 2])
    for (int i = 1; i < n - 1; i++)
        to[i] = local[i];
}

static int until(double limit)
{
    for (int step = 0;; step++) {
        double largest = 0;
#pragma acc kernels
        for (int i = 0; i < N; i++)
            largest = fmax(largest, a[i] *= 0.75);
        if (largest < limit)
            return step;
    }
}

int main(int argc, char **argv)
{
    double *u = noisy(N, 1), *v = noisy(N, 2), *alias = a + 7;
    memcpy(a, u, sizeof a);
    for (int step = 0; step < 40; step++) {
#pragma acc parallel loop
        for (int i = 1; i < N - 1; i++)
            b[i] = a[i] + rate_of(&settings) * (a[i - 1] - 2 * a[i] + a[i + 1]);
#pragma acc parallel loop copyin(b[1:N - 2]) copyout(a[1:N - 2])
        for (int i = 1; i < N - 1; i++)
            a[i] = b[i];
        history[step] = step % 7 ? 0 : *alias;
        if (step == 9)
            a[100] += 1, settings.rate = 0.125;
        if (step == 15)
            SHOW(b);
        if (step == 20)
            for (int i = 0; i < N; i++)
                a[i] += b[N - 1 - i];
        if (step > 30 && a[50] > 0)
            goto done;
    }
done:
    SHOW(a), SHOW(b), SHOW(history);
    printf("%d\n", until(0.01));
    SHOW(a);

    for (int step = 0; step < 11; step++) {
        smooth(v, u, N);
        double *swap = u;
        u = v, v = swap;
        if (step == 4) {
            double *fresh = noisy(N, 3);
            free(v);
            v = fresh;
        }
        if (step == 7) {
#pragma acc data copy(u[0:N])
            smooth(u, v, N);
        }
    }
    show_bytes("u", u, N * sizeof *u);
    show_bytes("v", v, N * sizeof *v);

    /* A window that slides, an array of each step's own, and a pointer with no clause. */
    for (int first = 0; first + 30 <= N; first += 20) {
        double ramp[30 + argc];
#pragma acc parallel loop
        for (int i = 0; i < 30; i++)
            ramp[i] = first + i;
#pragma acc parallel loop copy(u[first:30])
        for (int i = 0; i < 30; i++)
            u[first + i] += ramp[i];
        if (first % 60 == 0) {
#pragma acc parallel loop
            for (int i = 0; i < N; i++)
                u[i] *= 0.5;
        }
    }
    show_bytes("u", u, N * sizeof *u);

    /* A loop that never runs must not touch its arrays. */
    double *nothing = (double *)8;
    for (int step = 1; step < argc; step++) {
#pragma acc parallel loop copy(nothing[0:N])
        for (int i = 0; i < N; i++)
            nothing[i] = 0;
    }
    return 0;
}

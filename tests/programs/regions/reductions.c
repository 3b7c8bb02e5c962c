/* The ways to write a reduction without a clause, and what only looks like one. */
#include "common.h"

static double larger(double p, double q)
{
    if (p > q)
        return p;
    return q;
}

static int is_big(double value)
{
    return value > 0.99;
}

int main(void)
{
    fill();
    double by_if = 0, by_macro = 0, by_call = 0, masked = 0, least = 9, twice = 0;
    float rounded = 0;
    short code = 0;
#pragma acc kernels
    for (int i = 0; i < N; i++) { // says max:by_if // says max:by_macro // says max:by_call // says max:masked // says min:least // says max:twice // says max:rounded // says max:code
        if (x[i] > by_if)
            by_if = x[i];
        by_macro = MAX(by_macro, fabs(x[i] - y[i]));
        by_call = larger(by_call, y[i]);
        if (order[i] % 2 && masked < x[i])
            masked = x[i];
        least = least < y[i] ? least : y[i];
        twice = fmax(fmax(x[i], twice), y[i]);
        if (x[i] > rounded)
            rounded = x[i];
        code = MAX(code, (short)order[i]);
    }
    printf("%a %a %a %a %a %a %a %d\n", by_if, by_macro, by_call, masked, least, twice, rounded, code);

    long difference = 5, count = 0;
    unsigned char wrapped = 250;
    int all = 1, any = 0, any_call = 0;
    _Bool seen = 0;
#pragma acc parallel loop
    for (int j = 0; j < M; j++) // says +:difference // says +:count // says +:wrapped // says &&:all // says ||:any) // says ||:any_call // says ||:seen
        for (int i = 0; i < N; i++) { // says in parallel
            difference = difference + order[i] - j;
            if (a[j][i] < 0.5)
                count++;
            wrapped += order[i];
            all = all && a[j][i] > 0.001;
            any = b[j][i] > 2 || any;
            any_call = any_call || is_big(c[j][i]);
            seen |= a[j][i] > 0.9;
        }
    printf("%ld %ld %d %d %d %d %d\n", difference, count, wrapped, all, any, any_call, seen);

    double running = 0, damped = 1, best = 0;
    int truncated = 0, where = -1;
#pragma acc parallel loop
    for (int i = 0; i < N; i++) { // warns `running` carries
        running += x[i];
        y[i] = running;
    }
#pragma acc kernels
    for (int i = 0; i < N; i++) // says `damped` carries
        damped = 0.5 * damped + x[i];
#pragma acc kernels
    for (int i = 0; i < N; i++) // says `truncated` carries
        truncated += 4 * x[i] - 2;
#pragma acc kernels
    for (int i = 0; i < N; i++) // says `best` carries
        if (x[i] > best)
            best = x[i], where = i;
    printf("%a %a %d %a %d\n", running, damped, truncated, best, where);

    double force[3] = {1, 2, 3};
    long bins[40] = {0};
#pragma acc parallel loop reduction(+:force[0:3], bins)
    for (int i = 0; i < N; i++) { // says runs in parallel // says reduction(+:force[2])
        for (int axis = 0; axis < 3; axis++)
            force[axis] += i * axis;
        force[i % 2] -= 0.5;
        bins[i * i % 40]++;
    }
    printf("%g %g %g %ld\n", force[0], force[1], force[2], bins[9]);

    /* These sums must round as the serial ones do. */
    double plain = 0.1;
#pragma acc parallel
    for (int i = 0; i < N; i++) // says keeps the rounding of `plain`
        plain += x[i];
#pragma acc kernels loop seq
    for (int j = 1; j < M; j++) {
        double dot = 0;
        for (int i = 0; i < j; i++) // says keeps the rounding of `dot`
            dot += a[j][i] * x[i];
        x[j] = dot / j;
    }
    printf("%a\n", plain);
    show_all();
    return 0;
}

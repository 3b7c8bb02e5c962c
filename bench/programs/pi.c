/* The midpoint rule for pi, over NX terms: all arithmetic and one sum, with no array. */
#include <stdio.h>
#include <time.h>

static double seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + 1e-9 * now.tv_nsec;
}

int main(void)
{
    const long terms = NX;
    double area = 0, start = seconds();
    for (int step = 0; step < STEPS; step++) {
        area = 0;
#pragma acc parallel loop reduction(+:area)
        for (long i = 0; i < terms; i++) {
            double x = (i + 0.5) / terms;
            area += 4.0 / (1.0 + x * x);
        }
    }
    fprintf(stderr, "loop_seconds %.6f steps %d cells %ld\n", seconds() - start, STEPS, terms);
    printf("%.15f\n", area / terms);
}

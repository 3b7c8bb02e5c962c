/* Scalars that a region sets and the host reads. */
#include "common.h"

int main(int count, char **words)
{
    fill();
    int i = -1, j = -1, none = count - 1;
#pragma acc kernels
    for (j = 0; j < M; j++) // says in parallel // never waits
        for (i = N - 1; i > 2; i--) // says in parallel
            a[j][i] += j;
    printf("%d %d\n", j, i);

#pragma acc kernels
    for (j = 0; j < M; j++) // never waits
        for (i = 0; i <= j; i++) // says in parallel
            b[j][i] += i;
    printf("%d %d\n", j, i);

    double last = -1, last_big = -1, never_set = -1, in_empty = -1;
    signed char small = 1;
    int changed = 0, unchanged = 7;
#pragma acc kernels
    for (int r = 0; r < M; r++) // says in parallel // says waits for the last value
        for (int s = 0; s < N; s++) { // says in parallel
            last = -a[r][s];
            if (c[r][s] > 0.97)
                last_big = -c[r][s], small = -s, changed = 3;
            if (c[r][s] > 2)
                never_set = c[r][s], unchanged = 1;
        }
#pragma acc kernels
    for (int r = 0; r < none; r++) // says in parallel
        in_empty = x[r];
    printf("%a %a %a %a %d %d %d\n", last, last_big, never_set, in_empty, small, changed, unchanged);

    int at = 3;
#pragma acc parallel loop copy(c)
    for (int r = 1; r < M; r++) { // says in parallel // never waits
        const double *from = &a[r][N - 1];
        for (int s = 0; s < N - 4; s++) // says in parallel
            ((double *)c)[at++] = *from--;
    }
    printf("%d\n", at);

    float scale = 2;
    double *cursor = x;
#pragma acc serial copy(x, scale)
    {
        scale *= x[3]; // says in one thread
        while (cursor < x + N - 1 && *cursor < 0.8) // says runs in order
            cursor++;
    }
    printf("%a %d\n", scale, (int)(cursor - x));
    show_all();
    return 0;
}

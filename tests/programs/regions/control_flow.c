/* Loops and branches around parallel nests, inside one region. */
#include "common.h"

int main(void)
{
    fill();
    double (*now)[N] = a, (*next)[N] = b, change = 1;
    int steps = 0;
#pragma acc kernels copy(a, b)
    while (change > 0.05) { // says runs in order
        change = 0;
        for (int j = 1; j < M - 1; j++) // says in parallel // says max:change
            for (int i = 1; i < N - 1; i++) {
                next[j][i] = (now[j - 1][i] + now[j][i + 1] + 2 * now[j][i]) / 4;
                change = fmax(change, fabs(next[j][i] - now[j][i]));
            }
        double (*held)[N] = now;
        now = next;
        next = held;
        if (++steps == 30)
            break;
    }
    printf("%d %a %d\n", steps, change, now == a);

    int t;
#pragma acc kernels
    for (t = 0; t < 40; t++) { // says leave the loop early
        double corner = c[0][0]; // says in one thread
        if (x[t] > 0.5) {
            for (int i = 0; i < N; i++) // says in parallel
                c[0][i] += corner;
        } else {
            y[t] = corner;
        }
        for (int q = 0; q < 3; q++) // says short
            c[1][q] += t;
        if (c[0][1] > 100)
            break;
    }
    printf("%d\n", t);

    int first = -1;
#pragma acc kernels
    for (int i = 0; i < N; i++) // says leave the loop early
        if (x[i] > 0.9) {
            first = i;
            break;
        }
    printf("%d\n", first);

#pragma acc serial
    for (int i = 0; i < N; i++) // says the region is `serial`
        y[i] += 1;

#pragma acc kernels // warns the pointer `chosen`
    {
        double *chosen = x[0] > 0.5 ? x : y;
        for (int i = 0; i < N; i++)
            chosen[i] += i;
    }
    show_all();
    return 0;
}

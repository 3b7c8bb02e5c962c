/* A kernel writes a few scattered cells of a large output, whose other cells keep the host's values,
 * whenever the host has written those. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { N = 1 << 20 };

static void scatter(double *out, int turn)
{
    int pipes[2];
    double seven = 7;
    for (int i = 0; i < N; i++)
        out[i] = i == 1000 * turn + 500000;
#pragma acc data copyout(out[0:N])
    {
        if (turn == 2)
            out[300001] = 5;
        if (turn == 3 && (pipe(pipes) || write(pipes[1], &seven, 8) != 8 || read(pipes[0], out + 700001, 8) != 8))
            exit(1);
        if (turn != 4) {
#pragma acc parallel loop
            for (int i = 0; i < 64; i++)
                out[i * i * i * 2] = i + turn;
        }
    }
    double sum = 0;
    for (int i = 0; i < N; i++)
        sum += out[i] * (i % 1001);
    printf("%.1f\n", sum);
}

int main(void)
{
    for (int turn = 0; turn < 6; turn++) {
        double *out = malloc(N * sizeof *out);
        scatter(out, turn);
        free(out);
    }
    return 0;
}

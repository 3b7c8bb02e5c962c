/* Iterations that load and store the same few cells many times. */
#include <stdio.h>

#define N 40
static double block[4][4][N], side[4][N], line[6 * N];
static int pick[N];
static union { long whole; int half[2]; } mixed[N];

/* The two pointers lead into one array, and the subscripts that come from data may be equal. */
static void overlap(double *p, double *q)
{
#pragma acc parallel loop present(p[0:5 * N], q[0:5 * N], pick, mixed)
    for (int i = 0; i < N; i++) {
        p[5 * i + 1] = i;
        q[5 * i] += 2;
        p[5 * i + 2] = p[5 * i + 1] * 3;
        p[5 * i + pick[i]] = 7;
        p[5 * i + 3] = p[5 * i + 1] + p[5 * i + 2];
        p[5 * i + 2] = q[5 * i + 2] + 1;
        mixed[i].whole = 5;
        mixed[i].half[1] = i;
        mixed[i].whole += 1;
        mixed[i].half[0] *= 2;
    }
}

int main(void)
{
    for (int i = 0; i < N; i++) {
        pick[i] = i % 4;
        for (int m = 0; m < 16; m++)
            block[m / 4][m % 4][i] = side[m % 4][i] = (m * 5 + i) % 7 + 20 * (m % 5 == 0);
    }
#pragma acc parallel loop copy(block, side)
    for (int i = 0; i < N; i++)
#pragma acc loop seq
        for (int turn = 0; turn < 35; turn++)
#pragma acc loop seq
            for (int p = 0; p < 4; p++)
#pragma acc loop seq
                for (int r = p + 1; r < 4; r++) {
                    double factor = block[r][p][i] / block[p][p][i];
                    for (int c = p; c < 4; c++)
                        block[r][c][i] -= 0.5 * factor * block[p][c][i];
                    side[r][i] -= factor * side[p][i];
                }
#pragma acc data copy(line, mixed) copyin(pick)
    overlap(line, line + 1);

    double sum = 0;
    for (int i = 0; i < N; i++)
        sum += block[3][3][i] + block[2][1][i] * 3 + side[3][i] + mixed[i].whole;
    for (int i = 0; i < 6 * N; i++)
        sum += line[i] * (i % 7);
    printf("%a\n", sum);
    return 0;
}

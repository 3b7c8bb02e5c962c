/* switch, goto, break, continue and return, in regions and routines, and out of data regions. */
#include "check.h"

#define N 90
#define DEBUG 0
#define SWAP(a, b) do { int t = a; a = b; b = t; } while (0)

static int out[N][6];

static int classify(int n)
{
    int score = 0;
    switch (n % 9) {
        int unused;
    case 0:
        return -1;
    case 1:
    case 2:
        score += 1;
    default:
        score += 10;
        if (n > 50)
            break;
    case 4: {
        unused = n;
        score += unused;
        break;
    }
    case 6 ... 7:
        switch (n & 1) {
        case 0: score = 5; break;
        case 1: score = 6;
        }
        score *= 2;
    }
    return score;
}

static int collatz(long n)
{
    int steps = 0;
again:
    if (n == 1)
        goto done;
    steps++;
    if (n % 2)
        goto odd;
    n /= 2;
    goto again;
odd:
    n = 3 * n + 1;
    goto again;
done:
    return steps;
}

static int first_factor(int n)
{
    for (int d = 2; d * d <= n; d++)
        if (n % d == 0)
            return d;
    return n;
}

static int leave_early(int *values, int limit)
{
    for (int round = 0;; round++) {
#pragma acc data copy(values[0:N])
        {
#pragma acc parallel loop
            for (int i = 0; i < N; i++)
                values[i] += i;
            if (round == 0)
                continue;
            if (round == limit)
                return round;
            if (round == 3)
                break;
        }
        values[0]++;
    }
    return -1;
}

int main(void)
{
#pragma acc parallel loop copyout(out)
    for (int i = 0; i < N; i++) {
        out[i][0] = classify(i);
        out[i][1] = collatz(i + 1);
        out[i][2] = first_factor(i);
        out[i][3] = out[i][4] = out[i][5] = 0;
        if (DEBUG)
            printf("%d\n", i);
        for (int a = 0; a < 9; a++) {
            for (int b = 0; b < 9; b++) {
                if (b > a)
                    break;
                switch (b) {
                case 2: continue;
                case 5: goto next_row;
                }
                if (a * b == i)
                    goto finished;
                out[i][3]++;
            }
            out[i][4]++;
        next_row:;
        }
    finished:
        if (i % 4 == 0)
            continue;
        int k = i;
        do {
            if (--k % 2)
                continue;
            out[i][5] += k;
        } while (k > 70);
        if (i % 3)
            SWAP(out[i][0], out[i][5]);
        else
            out[i][0]--;
    }
    SHOW(out);

    int values[N] = {0};
    printf("%d\n", leave_early(values, 2));
    SHOW(values);
    printf("%d\n", leave_early(values, 9));
    SHOW(values);
    return 0;
}

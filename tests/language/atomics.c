/* The forms of `atomic`, with results that no order changes. */
#include "check.h"

#define N 500

int main(void)
{
    static long tallies[8] = {5}, seen[2][2];
#pragma acc parallel loop reduction(+:tallies[0:8]) reduction(|:seen)
    for (int i = 0; i < 500; i++) {
        tallies[i * i % 8] += i;
        tallies[0]--;
        seen[i % 2][1] = seen[i % 2][1] | 1L << i % 50;
    }
    SHOW(tallies), SHOW(seen);

    int counts[7] = {0}, slots[N], next[1] = {0};
    unsigned masks[3] = {0, ~0u, 0};
    double sums[4] = {0};
    long products[2] = {1, 1};
    float marks[5] = {0};

#pragma acc parallel loop
    for (int i = 0; i < N; i++) {
        int slot;
#pragma acc atomic
        counts[i % 7]++;
#pragma acc atomic update
        counts[i % 3] = counts[i % 3] - 2;
#pragma acc atomic
        masks[0] |= 1u << i % 20;
#pragma acc atomic
        masks[1] &= ~(1u << i % 9);
#pragma acc atomic
        masks[2] = i * 7 ^ masks[2];
#pragma acc atomic
        sums[i % 4] -= 0.25 * i;
#pragma acc atomic
        products[i % 2] *= i % 50 ? 1 : 3;
#pragma acc atomic write
        marks[i % 4] = 2;
#pragma acc atomic capture
        { slot = next[0]; next[0] += 1; }
        slots[slot] = slot;
    }
    SHOW(counts), SHOW(slots), SHOW(masks), SHOW(sums), SHOW(products), SHOW(marks);
    return 0;
}

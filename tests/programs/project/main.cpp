#include <cstdio>

#include "rod.h"

static double a[64], b[64];

int main(int count, char **words)
{
    a[32] = 256;
#pragma acc data copy(a, b)
    for (int pair = 0; pair < 2; pair++) {
        step(b, a, 64);
        step(a, b, 64);
    }
    std::printf("%s %g %d\n", count > 1 ? words[1] : "centre", a[32], _OPENMP);
}

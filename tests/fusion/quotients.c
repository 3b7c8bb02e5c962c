/* Division by numbers that do not change, of values from zero through subnormal to infinite. */
#include "solver.h"

#define SOLVE(real, widest, d)                                                                   \
    {                                                                                            \
        static real a[NY][NX], b[NY][NX];                                                        \
        for (int j = 0; j < NY; j++)                                                             \
            for (int i = 0; i < NX; i++) {                                                       \
                int exponent = j % 3 ? 0 : widest * (2.1 * i / NX - 1.08);                       \
                a[j][i] = j % 7 == 1 ? copysign(0, i % 3 - 1) : ldexp(noise(j * NX + i) - 0.5, exponent); \
            }                                                                                    \
        real divisor = d;                                                                        \
        _Pragma("acc data copy(a, b)") for (int t = 0; t < 13; t++) {                            \
            _Pragma("acc parallel loop collapse(2)") for (int j = 0; j < NY; j++)                \
                for (int i = 1; i < NX - 1; i++)                                                 \
                    b[j][i] = (a[j][i] + a[j][i + 1] * a[j][i + 1] * (j % 4 == 2)) / divisor / 4; \
            _Pragma("acc parallel loop collapse(2)") for (int j = 0; j < NY; j++)                \
                for (int i = 1; i < NX - 1; i++)                                                 \
                    a[j][i] = b[j][i] == b[j][i] ? b[j][i] / (real)0.3 : 1;                      \
        }                                                                                        \
        print_hash(a, sizeof a);                                                                 \
    }

int main(void)
{
    const double divisors[] = {-0.7, 3, 1 - 0x1p-53, 1e-35, 1e300, 0};
    for (int nth = 0; nth < 6; nth++) {
        SOLVE(double, 1024, divisors[nth])
        SOLVE(float, 140, divisors[nth])
    }
}

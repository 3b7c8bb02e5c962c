/* Quotients and roots that lie as near to a tie as any can, and those of every kind of number. */
#include "solver.h"

typedef unsigned __int128 wide;

static uint64_t random_bits(size_t index)
{
    return (uint64_t)(noise(3 * index) * 0x1p24) << 40 ^ (uint64_t)(noise(3 * index + 1) * 0x1p24) << 20 ^ (uint64_t)(noise(3 * index + 2) * 0x1p24);
}

/* A dividend whose quotient by this odd number of 53 bits misses a tie by so little. */
static double hard_dividend(uint64_t divisor, int64_t miss)
{
    uint64_t inverse = divisor;
    for (int step = 0; step < 5; step++) inverse *= 2 - divisor * inverse;
    uint64_t tie = miss * inverse & (1ull << 54) - 1;
    if (tie >> 53 == 0) tie = (1ull << 54) - tie, miss = -miss;
    return (double)(uint64_t)(((wide)tie * divisor - miss) >> 54);
}

/* The same for a root. The miss is 1 more than a multiple of 8. */
static double hard_square(int64_t miss, int bits, int which)
{
    uint64_t tie = 1;
    for (int bit = 3; bit < bits; bit++) tie += ((tie * tie - miss) >> bit & 1) << (bit - 1);
    tie = ((which & 1 ? -tie : tie) + ((uint64_t)(which / 2 % 2) << (bits - 1))) & (1ull << 54) - 1;
    return ldexp((double)(uint64_t)(((wide)tie * tie - miss) >> bits), bits);
}

static const double rare[] = {0, -0.0, 1, -3, 0x1p-1074, -0x1.8p-1030, 0x1p-1022, 0x1.4p-1001, 0x1.4p-999, 0x1.7p-970, 0x1.7p-961, 0x1.7p-959,
                              0x1.3p999, 0x1.3p1016, -0x1.3p1018, 0x1.5p1022, 0x1.fffffffffffffp1023, INFINITY, -INFINITY, NAN};
#define RARE (int)(sizeof rare / sizeof *rare)

static double x[NY][NX], y[NY][NX], z[NY][NX], q[NY][NX], r[NY][NX];
static uint64_t seen[NY][NX];

#pragma acc routine seq
static uint64_t bits_of(double number)
{
    union { double number; uint64_t bits; } both = {number == number ? number : 7};
    return both.bits;
}

int main(void)
{
    for (int j = 0; j < NY; j++)
        for (int i = 0; i < NX; i++) {
            int n = j * NX + i, up = 1700 * noise(n) - 900, down = up / 2 * noise(n + 1);
            uint64_t divisor = n % 5 ? random_bits(n) >> 11 | 1ull << 52 | 1 : (1ull << 53) - 1 - n % 25 / 5 * 2;
            x[j][i] = ldexp(hard_dividend(divisor, n % 14 / 2 * 2 - 7), up);
            y[j][i] = ldexp(n % 3 ? divisor : -(double)divisor, down);
            z[j][i] = ldexp(hard_square(1 + (n % 2 ? 8 : -8) * (n / 16), 54 + n / 2 % 2, n / 4), up / 2 * 2);
            /* One rare operand sends others the slow way, so each has an ordinary row or zeros around it. */
            if (j % 4 == 1) x[j][i] = z[j][i] = copysign(0, i % 4 - 2);
            if (j % 4 >= 2 && i % 2 == 0) {
                int nth = (j / 4 * 2 + j % 2) * ((NX + 1) / 2) + i / 2;
                x[j][i] = rare[nth % RARE];
                y[j][i] = rare[nth / RARE % RARE];
                if (nth / RARE / RARE % 2) z[j][i] = x[j][i];
            }
        }
#pragma acc data copyin(x, y, z) copy(q, r, seen)
    for (int t = 0; t < 13; t++) {
#pragma acc parallel loop collapse(2)
        for (int j = 0; j < NY; j++)
            for (int i = 0; i < NX; i++) {
                q[j][i] = x[j][i] / y[j][i];
                r[j][i] = sqrt(z[j][i]);
            }
#pragma acc parallel loop collapse(2)
        for (int j = 1; j < NY; j++)
            for (int i = 1; i < NX; i++) seen[j][i] = 3 * seen[j][i] + bits_of(q[j - 1][i]) + 5 * bits_of(r[j][i - 1]) + 7 * bits_of(1 / y[j][i]);
        /* A quotient that one arm needs is no less exact, whichever arm that is. */
#pragma acc parallel loop collapse(2)
        for (int j = 0; j < NY; j++)
            for (int i = 0; i < NX; i++) {
                double a = x[j][i], b = y[j][i], kept = 1, both = z[j][i] / b;
                if (b > 0) kept = b / a;
                else if (a < 0) kept = sqrt(-a) + both;
                seen[j][i] += bits_of(kept) + 3 * bits_of(a > b ? 2 : both) + 5 * bits_of(a == 1 ? 0 : z[j][i] / a);
            }
    }
    print_hash(seen, sizeof seen);
}

/* Every function of the device's <math.h>, against the host's in long double: over its whole
 * range, where it is used most, and at the special values. Prints only what is out of bounds.
 * With an argument, it prints every function's largest error. */
#define _GNU_SOURCE
#include <float.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#ifndef SAMPLES
#define SAMPLES 4000
#endif

static const double special[] = {0, 1, 2, 3, 0.5, 1.5, 2.5, 10, 171, 172, 709.78, 710.4, 745, 1e22, 0x1p-1074,
    DBL_MIN, DBL_MAX, 1 - DBL_EPSILON / 2, 1 + DBL_EPSILON, M_PI, M_PI_2, 0x1.6ac5b262ca1ffp+849, INFINITY, NAN};
enum { SPECIAL = 2 * sizeof special / sizeof *special, N = SPECIAL * SPECIAL + SAMPLES };
/* The last samples lie round the zeros of lgamma. */
enum { ZEROS = 31, NEAR_ZEROS = SAMPLES / 8 };

static double x[N], y[N], wide[N];
static float narrow[N];
static int verbose, checked;

static uint64_t random_bits(void)
{
    static uint64_t state;
    uint64_t bits = state += 0x9e3779b97f4a7c15u;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9u;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebu;
    return bits ^ bits >> 31;
}

static double draw(int kind)
{
    double unit = (int64_t)random_bits() * 0x1p-63;
    switch (kind) {
    case 0: return ldexp(unit, (int)(random_bits() % 2098) - 1074);
    case 1: return ldexp(unit, -(int)(random_bits() % 60));
    case 2: return 1 + ldexp(unit, -(int)(random_bits() % 50));
    case 3: return unit;
    case 4: return 4 * unit;
    case 5: return 30 * unit;
    default: return 750 * unit;
    }
}

/* There is one in each half of a unit below -2. The first sample of each is the double next to it. */
static double near_zero_of_lgamma(int sample)
{
    int half = sample % ZEROS;
    double pole = -((half + 5) / 2), other = pole + (half % 2 ? 0.5 : -0.5), inner = pole;
    for (int step = 0; step < 60; step++) {
        double middle = (inner + other) / 2;
        *(lgammal(middle) > 0 ? &inner : &other) = middle;
    }
    return other + (sample < ZEROS ? 0 : (other - pole) * draw(sample % 2 ? 1 : 3) / 3);
}

/* In units in the last place of the given format. Signs of zeros, infinities and NaNs must agree. */
static double error(double got, long double exact, int digits, int least_exponent)
{
    double nearest = digits == FLT_MANT_DIG ? (float)exact : (double)exact;
    if (isnan(nearest) || isnan(got))
        return isnan(nearest) && isnan(got) ? 0 : INFINITY;
    if (isinf(nearest) || exact == 0)
        return memcmp(&got, &nearest, sizeof got) ? INFINITY : 0;
    int exponent = ilogbl(exact) + 1;
    return ldexpl(fabsl(got - exact), digits - (exponent > least_exponent ? exponent : least_exponent));
}

static void judge(const char *name, double limit, long double (*exact)(double, double))
{
    double worst[2] = {0, 0};
    int at[2] = {0, 0};
    for (int i = 0; i < N; i++) {
        double errors[2] = {error(wide[i], exact(x[i], y[i]), DBL_MANT_DIG, DBL_MIN_EXP),
                            error(narrow[i], exact((float)x[i], (float)y[i]), FLT_MANT_DIG, FLT_MIN_EXP)};
        for (int k = 0; k < 2; k++)
            if (errors[k] > worst[k])
                worst[k] = errors[k], at[k] = i;
    }
    for (int k = 0; k < 2; k++)
        if (verbose || worst[k] > limit)
            printf("%s%s: %.3f ulp at %a, %a\n", name, k ? "f" : "", worst[k], x[at[k]], y[at[k]]);
    checked++;
}

#define UNARY(X) X(sin, 1) X(cos, 1) X(tan, 1) X(asin, 1) X(acos, 1) X(atan, 1) X(exp, 1) X(exp2, 1) X(exp10, 1) \
    X(expm1, 1) X(log, 1) X(log2, 1) X(log10, 1) X(log1p, 1) X(cbrt, 1) X(sinh, 1) X(cosh, 1) X(tanh, 1) \
    X(asinh, 1) X(acosh, 1) X(atanh, 1) X(erf, 1) X(erfc, 1) X(tgamma, 1) X(lgamma, 1) X(round, 0) X(logb, 0)
#define BINARY(X) X(pow, 1) X(atan2, 1) X(hypot, 1) X(fdim, 1) X(fmod, 0) X(remainder, 0) X(copysign, 0)

#define CHECK(name, limit, ...)                                                        \
    static long double exact_##name(double a, double b) { return name##l(__VA_ARGS__); } \
    static void check_##name(void)                                                     \
    {                                                                                  \
        _Pragma("acc parallel loop") for (int i = 0; i < N; i++) {                     \
            double a = x[i], b = y[i];                                                 \
            wide[i] = name(__VA_ARGS__);                                               \
            narrow[i] = name##f(__VA_ARGS__);                                          \
        }                                                                              \
        judge(#name, limit, exact_##name);                                             \
    }
#define CHECK_UNARY(name, limit) CHECK(name, limit, a)
#define CHECK_BINARY(name, limit) CHECK(name, limit, a, b)
#define CALL(name, limit) check_##name();

UNARY(CHECK_UNARY)
BINARY(CHECK_BINARY)

int main(int argc, char **argv)
{
    verbose = argc > 1;
    for (int i = 0; i < N; i++) {
        int row = i / SPECIAL, column = i % SPECIAL;
        x[i] = row < SPECIAL ? (row % 2 ? -1 : 1) * special[row / 2] : draw(i % 7);
        y[i] = row < SPECIAL ? (column % 2 ? -1 : 1) * special[column / 2] : draw(i / 7 % 7);
    }
    for (int i = 0; i < NEAR_ZEROS; i++)
        x[N - 1 - i] = near_zero_of_lgamma(i);
    UNARY(CALL)
    BINARY(CALL)
    printf("%d functions\n", checked);
    return 0;
}

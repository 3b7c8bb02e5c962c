
/* Exponentials, logarithms, and what is made of them. */

static pair ln2(void) { return (pair){0x1.62e42fefa39efp-1, 0x1.abc9e3b39803fp-56}; }
static pair third(void) { return (pair){0x1.5555555555555p-2, 0x1.5555555555555p-56}; }

/* e^x / 2^k, which lies between 0.7 and 1.5. |x| has to be below 1400. */
static pair exp_fraction(pair x, int *k)
{
    double n = rint(x.hi * 0x1.71547652b82fep+0);
    double r = fma(-n, ln2().hi, x.hi), rest = fma(-n, ln2().lo, x.lo);
    double p = 1.0 / 87178291200;
    p = fma(p, r, 1.0 / 6227020800);
    p = fma(p, r, 1.0 / 479001600);
    p = fma(p, r, 1.0 / 39916800);
    p = fma(p, r, 1.0 / 3628800);
    p = fma(p, r, 1.0 / 362880);
    p = fma(p, r, 1.0 / 40320);
    p = fma(p, r, 1.0 / 5040);
    p = fma(p, r, 1.0 / 720);
    p = fma(p, r, 1.0 / 120);
    p = fma(p, r, 1.0 / 24);
    p = fma(p, r, 1.0 / 6);
    pair half_square = product(r, 0.5 * r), linear = ordered_sum(1, r);
    pair e = ordered_sum(linear.hi, half_square.hi);
    double small = fma(2 * half_square.hi, r * p, half_square.lo + (linear.lo + e.lo));
    *k = (int)n;
    return ordered_sum(e.hi, fma(rest, e.hi + small, small));
}

static double exp_rounded(pair x)
{
    if (!(fabs(x.hi) < 1000))
        return x.hi < 0 ? 0 : x.hi + INF;
    int k;
    double fraction = exp_fraction(x, &k).hi;
    return scaled(fraction, k);
}

/* For |x| below 600. */
static pair exp_pair(double x)
{
    int k;
    pair e = exp_fraction(exactly(x), &k);
    return (pair){e.hi * two_to(k), e.lo * two_to(k)};
}

/* For a positive, finite x = 2^k m. With s = (m - 1) / (m + 1), log m = 2 (s + s^3/3 + s^5/5 ...). */
static pair log_pair(double x)
{
    int tiny = x < 0x1p-1022;
    u64 bits = __hc_bits(tiny ? x * 0x1p54 : x);
    long k = (long)(bits - __hc_bits(0x1.6a09e667f3bcdp-1)) >> 52;
    double m = __hc_double(bits - ((u64)k << 52));
    pair s = over(exactly(m - 1), sum(m, 1)), z = times(s, s);
    double p = 1.0 / 25;
    p = fma(p, z.hi, 1.0 / 23);
    p = fma(p, z.hi, 1.0 / 21);
    p = fma(p, z.hi, 1.0 / 19);
    p = fma(p, z.hi, 1.0 / 17);
    p = fma(p, z.hi, 1.0 / 15);
    p = fma(p, z.hi, 1.0 / 13);
    p = fma(p, z.hi, 1.0 / 11);
    p = fma(p, z.hi, 1.0 / 9);
    p = fma(p, z.hi, 1.0 / 7);
    p = fma(p, z.hi, 1.0 / 5);
    pair factor = ordered_sum(third().hi, fma(p, z.hi, third().lo));
    pair half = plus(s, times(times(s, z), factor));
    return plus(times(exactly(tiny ? k - 54 : k), ln2()), (pair){2 * half.hi, 2 * half.lo});
}

static pair log_of(pair x)
{
    pair slope = over(exactly(x.lo), exactly(x.hi));
    return plus(log_pair(x.hi), (pair){slope.hi, fma(-0.5 * slope.hi, slope.hi, slope.lo)});
}

static int has_log(double x) { return x > 0 && x < INF; }
static double log_limit(double x) { return x == 0 ? -INF : x < 0 ? NAN : x; }

static double d_exp(double x) { return exp_rounded(exactly(x)); }
static double d_exp2(double x) { return exp_rounded(times(exactly(x), ln2())); }

static double d_exp10(double x)
{
    return exp_rounded(times(exactly(x), (pair){0x1.26bb1bbb55516p+1, -0x1.f48ad494ea3e9p-53}));
}

static double d_expm1(double x)
{
    if (!(fabs(x) > 0x1p-54))
        return x;
    return fabs(x) > 60 ? d_exp(x) - 1 : plus(exp_pair(x), exactly(-1)).hi;
}

static double d_log(double x) { return has_log(x) ? log_pair(x).hi : log_limit(x); }

static double d_log2(double x)
{
    pair factor = {0x1.71547652b82fep+0, 0x1.777d0ffda0d24p-56};
    return has_log(x) ? rounded(times(log_pair(x), factor)) : log_limit(x);
}

static double d_log10(double x)
{
    pair factor = {0x1.bcb7b1526e50ep-2, 0x1.95355baaafad3p-57};
    return has_log(x) ? rounded(times(log_pair(x), factor)) : log_limit(x);
}

static double d_log1p(double x)
{
    if (fabs(x) < 0x1p-54)
        return x;
    return has_log(1 + x) ? log_of(sum(1, x)).hi : log_limit(1 + x);
}

static double d_pow(double x, double y)
{
    int is_whole = y == trunc(y), is_odd = is_whole && 0.5 * y != trunc(0.5 * y);
    double size = fabs(x), result;
    if (y == 0 || x == 1)
        return 1;
    if (x != x || y != y || (x < 0 && size < INF && !is_whole))
        return NAN;
    if (size == 1)
        result = 1;
    else if (has_log(size))
        result = exp_rounded(times(log_pair(size), exactly(y)));
    else
        result = (size == 0) == (y < 0) ? INF : 0;
    return is_odd ? copysign(result, x) : result;
}

static double d_cbrt(double x)
{
    return is_ordinary(x) ? copysign(exp_rounded(times(log_pair(fabs(x)), third())), x) : x;
}

/* (e^x + sign e^-x) / 2, for x >= 0. */
static double hyperbolic(double x, double sign)
{
    if (!(x < 40))
        return x < 1000 ? exp_rounded(plus(exactly(x), negated(ln2()))) : x + INF;
    pair e = exp_pair(x);
    return 0.5 * plus(e, over(exactly(sign), e)).hi;
}

static double d_cosh(double x) { return hyperbolic(fabs(x), 1); }
static double d_sinh(double x) { return fabs(x) < 0x1p-28 ? x : copysign(hyperbolic(fabs(x), -1), x); }

static double d_tanh(double x)
{
    if (!(fabs(x) > 0x1p-28))
        return x;
    pair e = exp_pair(2 * fmin(fabs(x), 20));
    return copysign(rounded(over(plus(e, exactly(-1)), plus(e, exactly(1)))), x);
}

/* log(x + sqrt(x^2 + sign)), for a positive, finite x. */
static double area(double x, double sign)
{
    int is_large = x > 0x1p40;
    pair inner = is_large ? exactly(x) : plus(exactly(x), root(plus(product(x, x), exactly(sign))));
    return plus(log_of(inner), is_large ? ln2() : exactly(0)).hi;
}

static double d_asinh(double x) { return fabs(x) > 0x1p-28 && fabs(x) < INF ? copysign(area(fabs(x), 1), x) : x; }
static double d_acosh(double x) { return x < 1 ? NAN : x < INF ? area(x, -1) : x; }

static double d_atanh(double x)
{
    if (!(fabs(x) > 0x1p-28))
        return x;
    if (fabs(x) >= 1)
        return fabs(x) == 1 ? x * INF : NAN;
    return 0.5 * log_of(over(sum(1, x), sum(1, -x))).hi;
}

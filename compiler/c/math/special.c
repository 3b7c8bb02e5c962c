
/* The error and gamma functions. */

static pair two_over_root_pi(void) { return (pair){0x1.20dd750429b6dp+0, 0x1.1ae3a914fed80p-56}; }

/* The Taylor series, for |x| up to 2. */
static pair near_erf(double x)
{
    pair minus_square = negated(product(x, x)), total = exactly(0);
    for (int n = 12 + (int)(13 * fabs(x)); n >= 0; n--) {
        pair rest = over(times(total, minus_square), exactly(n + 1));
        total = plus(over(exactly(1), exactly(2 * n + 1)), rest);
    }
    return times(times(total, two_over_root_pi()), exactly(x));
}

/* Laplace's continued fraction, two steps at a time, for x from 2 on. */
static double far_erfc(double x)
{
    if (x > 28)
        return 0;
    pair square = product(x, x);
    double tail = 0;
    for (int n = 8 + (int)(130 / square.hi); n > 0; n--)
        tail = n * (n - 0.5) / (square.hi + (2 * n + 0.5) - tail);
    int k;
    pair gaussian = times(exp_fraction(negated(square), &k), two_over_root_pi());
    pair fraction = over(exactly(0.5 * x), plus(square, sum(0.5, -tail)));
    return scaled(rounded(times(gaussian, fraction)), k);
}

static double d_erf(double x)
{
    if (x != x || x == 0)
        return x;
    return fabs(x) < 2 ? rounded(near_erf(x)) : copysign(1 - far_erfc(fabs(x)), x);
}

static double d_erfc(double x)
{
    if (x != x)
        return x;
    if (fabs(x) < 2)
        return plus(exactly(1), negated(near_erf(x))).hi;
    double far = far_erfc(fabs(x));
    return x > 0 ? far : 2 - far;
}

/* log Gamma(2 + t) = (1 - gamma) t + the sum over k >= 2 of (zeta(k) - 1) (-t)^k / k, for |t| <= 1/2. */
static pair log_gamma_near_two(double t)
{
    double p = 1.330476437424449e-10;
    p = fma(p, t, -2.7595228851242334e-10);
    p = fma(p, t, 5.731367241678862e-10);
    p = fma(p, t, -1.1921401405860912e-09);
    p = fma(p, t, 2.4836745438024785e-09);
    p = fma(p, t, -5.183475041970047e-09);
    p = fma(p, t, 1.0838659214896955e-08);
    p = fma(p, t, -2.2711094608943164e-08);
    p = fma(p, t, 4.7698101693639804e-08);
    p = fma(p, t, -1.0043224823968099e-07);
    p = fma(p, t, 2.1207184805554665e-07);
    p = fma(p, t, -4.492469198764566e-07);
    p = fma(p, t, 9.55141213040742e-07);
    p = fma(p, t, -2.039215753801366e-06);
    p = fma(p, t, 4.374866789907488e-06);
    p = fma(p, t, -9.439488275268397e-06);
    p = fma(p, t, 2.050721277567069e-05);
    p = fma(p, t, -4.492623673813314e-05);
    p = fma(p, t, 9.945751278180853e-05);
    p = fma(p, t, -0.00022315475845357939);
    p = fma(p, t, 0.0005096695247430425);
    p = fma(p, t, -0.001192753911703261);
    p = fma(p, t, 0.0028905103307415234);
    p = fma(p, t, -0.007385551028673986);
    p = fma(p, t, 0.020580808427784546);
    p = fma(p, t, -0.0673523010531981);
    pair total = plus((pair){0x1.4a34cc4a60fa6p-2, 0x1.1873d8912200cp-56}, product(p, t));
    total = plus((pair){0x1.b0ee6072093cep-2, 0x1.6cb90701fbfabp-58}, times(total, exactly(t)));
    return times(total, exactly(t));
}

/* Stirling's series, for x from 10 on. */
static pair log_gamma_far(double x)
{
    double z = 1 / (x * x), p = 43867.0 / 244188;
    p = fma(p, z, -3617.0 / 122400);
    p = fma(p, z, 1.0 / 156);
    p = fma(p, z, -691.0 / 360360);
    p = fma(p, z, 1.0 / 1188);
    p = fma(p, z, -1.0 / 1680);
    p = fma(p, z, 1.0 / 1260);
    p = fma(p, z, -1.0 / 360);
    p = fma(p, z, 1.0 / 12);
    pair leading = times(sum(x, -0.5), plus(log_pair(x), exactly(-1)));
    pair half_log_two_pi = {0x1.d67f1c864beb5p-1, -0x1.65b5a1b7ff5dfp-55};
    return plus(leading, plus(half_log_two_pi, sum(-0.5, p / x)));
}

/* log |Gamma(x)|, for an x that is finite and no pole. */
static pair log_gamma(double x)
{
    double size = fabs(x), n = rint(size), t = size - n;
    pair result, factor = exactly(1);
    if (size >= 10) {
        result = log_gamma_far(size);
    } else {
        for (int k = 2; k < (int)n; k++)
            factor = times(factor, exactly(t + k));
        if (n < 2)
            factor = n == 1 ? exactly(size) : times(sum(1, size), exactly(size));
        pair steps = log_of(factor);
        result = plus(log_gamma_near_two(t), n < 2 ? negated(steps) : steps);
    }
    if (x > -0x1p-70)
        return result;
    /* Gamma(x) Gamma(-x) = -pi / (x sin(pi x)) */
    int is_near = fabs(t) <= 0.25;
    pair r = times(pi(), exactly(is_near ? fabs(t) : 0.5 - fabs(t)));
    pair sine = is_near ? near_sin(r) : near_cos(r);
    return plus(log_of(over(pi(), times(sine, exactly(size)))), negated(result));
}

static int is_pole(double x) { return x <= 0 && x == trunc(x); }

static double d_lgamma(double x)
{
    return is_pole(x) || x > 0x1.754d9278b51a7p+1014 ? INF : x != x ? x : log_gamma(x).hi;
}

static double d_tgamma(double x)
{
    if (is_pole(x) || !(x < 172))
        return x == 0 ? 1 / x : x > 0 ? INF : NAN;
    double size = exp_rounded(log_gamma(x)), half = 0.5 * floor(x);
    return x < 0 && half != trunc(half) ? -size : size;
}

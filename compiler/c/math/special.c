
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

/* lgamma has one zero in each half of a unit below -2. This is how far it lies from the nearest integer. */
static pair zero_offset(int half)
{
    switch (half) {
    case 0: return (pair){-0x1.d3fe4b007c361p-2, 0x1.541360cea0e60p-56};
    case 1: return (pair){0x1.025f7af2137fap-2, -0x1.7995a4b4641ebp-56};
    case 2: return (pair){-0x1.260dbc9e59af8p-3, 0x1.1d065994b0991p-58};
    case 3: return (pair){0x1.6e3aae0f406bdp-5, 0x1.e5753daddb926p-61};
    case 4: return (pair){-0x1.4273c2ccac062p-5, 0x1.e307a790f3f77p-59};
    case 5: return (pair){0x1.1510b222a0657p-7, 0x1.e5eab7f12cef6p-61};
    case 6: return (pair){-0x1.0d4afe16db219p-7, -0x1.498adcb2a729cp-61};
    case 7: return (pair){0x1.6d0a6e0bf2a09p-10, -0x1.4ed62cbd31ee0p-64};
    case 8: return (pair){-0x1.6b25897c8ced8p-10, -0x1.f0b65b458e173p-66};
    case 9: return (pair){0x1.a044a3c880185p-13, 0x1.d949a3dc02de1p-68};
    case 10: return (pair){-0x1.9fef6ff0f5be9p-13, 0x1.be919233c3eaap-67};
    case 11: return (pair){0x1.a01fa98c3c356p-16, 0x1.7d4add4f3562dp-72};
    case 12: return (pair){-0x1.a01459fc9f60dp-16, 0x1.30c4f8c4dea26p-70};
    case 13: return (pair){0x1.71ded0bf801bdp-19, -0x1.3a55d249679f9p-74};
    case 14: return (pair){-0x1.71dda3ec36b6cp-19, -0x1.0ffb70d477adfp-74};
    case 15: return (pair){0x1.27e50808cbe75p-22, 0x1.1885afab83963p-76};
    case 16: return (pair){-0x1.27e4eee649ed1p-22, -0x1.d95e15441e031p-76};
    case 17: return (pair){0x1.ae64583932495p-26, -0x1.a55b7a31a0b4ap-81};
    case 18: return (pair){-0x1.ae6454c576597p-26, 0x1.90015bf1b415cp-80};
    case 19: return (pair){0x1.1eed8f18f0438p-29, -0x1.acc3d3c978bd8p-84};
    case 20: return (pair){-0x1.1eed8ee62acf8p-29, -0x1.e04a1e70f241cp-85};
    case 21: return (pair){0x1.6124613d00d0bp-33, 0x1.001c54155b96cp-87};
    case 22: return (pair){-0x1.612461380cd08p-33, 0x1.17237e0e47fbdp-87};
    case 23: return (pair){0x1.93974a8c3cf6cp-37, -0x1.f04e88bb6e247p-91};
    case 24: return (pair){-0x1.93974a8bd29cfp-37, 0x1.09d47384560edp-91};
    case 25: return (pair){0x1.ae7f3e733f622p-41, -0x1.81b8fc4e9b9acp-95};
    case 26: return (pair){-0x1.ae7f3e7337a1dp-41, 0x1.ef83d0b08e728p-95};
    case 27: return (pair){0x1.ae7f3e733bc16p-45, -0x1.2e72e4d113627p-100};
    case 28: return (pair){-0x1.ae7f3e733b428p-45, -0x1.25fc9dc8f8bbep-99};
    case 29: return (pair){0x1.952c77030ad84p-49, -0x1.c46a08a2e008bp-104};
    default: return (pair){-0x1.952c77030ad11p-49, -0x1.db2968e993b05p-106};
    }
}

/* log(1 + e) for e from -2/3 to 2, with a relative error that stays small near zero. */
static pair log_one_plus(pair e)
{
    pair s = over(e, plus(exactly(2), e)), square = times(s, s), total = exactly(0);
    for (int n = 61; n > 0; n -= 2)
        total = plus(over(exactly(2), exactly(n)), times(total, square));
    return times(total, s);
}

/* (1 + a)(1 + b) - 1 */
static pair compounded(pair a, pair b) { return plus(plus(a, b), times(a, b)); }

/* lgamma(x) - lgamma(z) for the zero z next to x, with x - z a factor of every term, so that nothing
 * cancels. Both move up to near 30 by the recurrence, where Stirling's series holds. */
static double log_gamma_near_zero(double x)
{
    int half = (int)(-2 * x) - 4, n = (half + 5) / 2;
    pair offset = zero_offset(half), d = plus(sum(x + n, -offset.hi), exactly(-offset.lo));
    pair growth = exactly(0);
    for (int k = -n; k < 30; k++)
        growth = compounded(growth, over(d, plus(exactly(k), offset)));
    pair z = plus(exactly(30), offset), y = sum(30, x + n);
    double r = -d.hi / y.hi, r2 = r * (2 + r), power = 1 / z.hi, tail = 0;
    for (int j = 0; j < 5; j++) {
        tail += power * r / (j == 0 ? 12 : j == 1 ? -360 : j == 2 ? 1260 : j == 3 ? -1680 : 1188);
        r += r2 + r * r2;
        power /= z.hi * z.hi;
    }
    pair far = plus(times(d, plus(log_of(y), exactly(-1))), times(plus(z, exactly(-0.5)), log_one_plus(over(d, z))));
    return plus(plus(far, exactly(tail)), negated(log_one_plus(growth))).hi;
}

static int is_pole(double x) { return x <= 0 && x == trunc(x); }

static double d_lgamma(double x)
{
    if (is_pole(x) || !(x <= 0x1.754d9278b51a7p+1014))
        return x != x ? x : INF;
    double plain = log_gamma(x).hi;
    return x < -2 && x > -17.5 && fabs(plain) < 0.25 ? log_gamma_near_zero(x) : plain;
}

static double d_tgamma(double x)
{
    if (is_pole(x) || !(x < 172))
        return x == 0 ? 1 / x : x > 0 ? INF : NAN;
    double size = exp_rounded(log_gamma(x)), half = 0.5 * floor(x);
    return x < 0 && half != trunc(half) ? -size : size;
}

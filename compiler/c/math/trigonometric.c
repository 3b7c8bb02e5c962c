
/* The circular functions and their inverses. */

static pair half_pi(void) { return (pair){0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54}; }
static pair pi(void) { return (pair){2 * half_pi().hi, 2 * half_pi().lo}; }

/* The bits of 2/pi, 64 at a time, from 64 places before the point. Not a table, because each
 * thread would have to fill a copy of its own. */
static u64 two_over_pi(int k)
{
    return k == 0 ? 0 : k == 1 ? 0xa2f9836e4e441529 : k == 2 ? 0xfc2757d1f534ddc0
        : k == 3 ? 0xdb6295993c439041 : k == 4 ? 0xfe5163abdebbc561 : k == 5 ? 0xb7246e3a424dd2e0
        : k == 6 ? 0x06492eea09d1921c : k == 7 ? 0xfe1deb1cb129a73e : k == 8 ? 0xe88235f52ebb4484
        : k == 9 ? 0xe99c7026b45f7e41 : k == 10 ? 0x3991d639835339f4 : k == 11 ? 0x9c845f8bbdf9283b
        : k == 12 ? 0x1ff897ffde05980f : k == 13 ? 0xef2f118b5a0a6d1f : k == 14 ? 0x6d367ecf27cb09b7
        : k == 15 ? 0x4f463f669e5fea2d : k == 16 ? 0x7527bac7ebe5f17b : k == 17 ? 0x3d0739f78a5292ea
        : k == 18 ? 0x6bfb5fb11f8d5d08 : 0x56033046fc7b6bab;
}

/* The upper half of a * b. */
static u64 high_product(u64 a, u64 b)
{
    u64 a0 = a & 0xffffffff, a1 = a >> 32, b0 = b & 0xffffffff, b1 = b >> 32;
    u64 first = a1 * b0 + (a0 * b0 >> 32), second = a0 * b1 + (first & 0xffffffff);
    return a1 * b1 + (first >> 32) + (second >> 32);
}

/* Payne and Hanek's method. Only 192 bits of 2/pi matter: those before them add whole turns. */
static pair reduce_large(double x, int *quadrant)
{
    u64 digits = __hc_bits(x) & 0xfffffffffffff | 1ul << 52;
    int first_bit = (int)(__hc_bits(x) >> 52) - 1075 + 62, shift = first_bit & 63;
    u64 word = 0, w0 = 0, w1 = 0, w2 = 0;
    for (int k = 0; k < 4; k++) {
        u64 next = two_over_pi((first_bit >> 6) + k);
        w0 = w1;
        w1 = w2;
        w2 = word << shift | next >> 1 >> (63 - shift);
        word = next;
    }
    u64 carried = high_product(digits, w2), middle = digits * w1 + carried;
    u64 top = digits * w0 + high_product(digits, w1) + (middle < carried);
    long upper = top << 2 | middle >> 62;
    u64 lower = middle << 2;
    *quadrant = (top >> 62) + (upper < 0);
    pair turn = sum(upper & ~0x7ffl, (long)((upper & 0x7ff) << 42 | lower >> 22) * 0x1p-42);
    turn = ordered_sum(turn.hi * 0x1p-64, (turn.lo + (long)(lower & 0x3fffff) * 0x1p-64) * 0x1p-64);
    return times(turn, half_pi());
}

/* x minus the nearest multiple of pi/2, for a finite x >= 0. */
static pair reduce(double x, int *quadrant)
{
    if (x > 0x1p30)
        return reduce_large(x, quadrant);
    double n = rint(x * 0x1.45f306dc9c883p-1);
    pair second = product(n, half_pi().lo), r = sum(fma(-n, half_pi().hi, x), -second.hi);
    *quadrant = (int)n;
    return ordered_sum(r.hi, fma(n, 0x1.f1976b7ed8fbcp-110, r.lo - second.lo));
}

/* For |r| up to pi/4. */
static pair near_sin(pair r)
{
    pair z = product(r.hi, r.hi);
    double p = 1.0 / 355687428096000;
    p = fma(p, z.hi, -1.0 / 1307674368000);
    p = fma(p, z.hi, 1.0 / 6227020800);
    p = fma(p, z.hi, -1.0 / 39916800);
    p = fma(p, z.hi, 1.0 / 362880);
    p = fma(p, z.hi, -1.0 / 5040);
    p = fma(p, z.hi, 1.0 / 120);
    pair factor = ordered_sum(-0.5 * third().hi, fma(p, z.hi, -0.5 * third().lo));
    pair rest = times(times(z, exactly(r.hi)), factor), s = ordered_sum(r.hi, rest.hi);
    return ordered_sum(s.hi, s.lo + fma(r.lo, fma(-0.5, z.hi, 1), rest.lo));
}

static pair near_cos(pair r)
{
    pair z = product(r.hi, r.hi);
    double p = -1.0 / 6402373705728000;
    p = fma(p, z.hi, 1.0 / 20922789888000);
    p = fma(p, z.hi, -1.0 / 87178291200);
    p = fma(p, z.hi, 1.0 / 479001600);
    p = fma(p, z.hi, -1.0 / 3628800);
    p = fma(p, z.hi, 1.0 / 40320);
    p = fma(p, z.hi, -1.0 / 720);
    p = fma(p, z.hi, 1.0 / 24);
    pair rest = times(z, ordered_sum(-0.5, p * z.hi)), c = ordered_sum(1, rest.hi);
    double slope = r.hi * fma(z.hi, 1.0 / 6, -1);
    return ordered_sum(c.hi, c.lo + fma(r.lo, slope, fma(z.lo, p * z.hi, rest.lo)));
}

/* sin(x + turns pi/2), for x >= 0. */
static double shifted_sin(double x, int turns)
{
    if (!(x < INF))
        return NAN;
    int quadrant;
    pair r = reduce(x, &quadrant);
    quadrant += turns;
    double size = quadrant & 1 ? near_cos(r).hi : near_sin(r).hi;
    return quadrant & 2 ? -size : size;
}

static double d_sin(double x) { return copysign(1, x) * shifted_sin(fabs(x), 0); }
static double d_cos(double x) { return shifted_sin(fabs(x), 1); }

static double d_tan(double x)
{
    if (!(fabs(x) < INF))
        return NAN;
    int quadrant;
    pair r = reduce(fabs(x), &quadrant), s = near_sin(r), c = near_cos(r);
    return copysign(1, x) * rounded(over(quadrant & 1 ? negated(c) : s, quadrant & 1 ? s : c));
}

/* The angle of a point with y >= 0, whose larger coordinate is far from underflow and overflow.
 * With c the nearest quarter to t, atan t = atan c + atan((t - c) / (1 + c t)). */
static double angle(pair y, pair x)
{
    int is_left = x.hi < 0, is_steep = y.hi > fabs(x.hi);
    if (is_left)
        x = negated(x);
    pair t = over(is_steep ? x : y, is_steep ? y : x);
    double c = 0.25 * rint(4 * t.hi);
    pair u = over(sum(t.hi - c, t.lo), plus(exactly(1), times(exactly(c), t)));
    double z = u.hi * u.hi, p = -1.0 / 19;
    p = fma(p, z, 1.0 / 17);
    p = fma(p, z, -1.0 / 15);
    p = fma(p, z, 1.0 / 13);
    p = fma(p, z, -1.0 / 11);
    p = fma(p, z, 1.0 / 9);
    p = fma(p, z, -1.0 / 7);
    p = fma(p, z, 1.0 / 5);
    p = fma(p, z, -1.0 / 3);
    pair base = c == 0 ? exactly(0)
        : c == 0.25    ? (pair){0x1.f5b75f92c80ddp-3, 0x1.8ab6e3cf7afbdp-57}
        : c == 0.5     ? (pair){0x1.dac670561bb4fp-2, 0x1.a2b7f222f65e2p-56}
        : c == 0.75    ? (pair){0x1.4978fa3269ee1p-1, 0x1.2419a87f2a458p-56}
                       : (pair){0.5 * half_pi().hi, 0.5 * half_pi().lo};
    pair a = plus(base, (pair){u.hi, fma(u.hi * z, p, u.lo * (1 - z))});
    if (is_steep)
        a = plus(half_pi(), negated(a));
    return is_left ? plus(pi(), negated(a)).hi : a.hi;
}

static double d_atan2(double y, double x)
{
    if (x != x || y != y)
        return NAN;
    double up = fabs(y), larger = fmax(up, fabs(x));
    if (larger == 0) {
        x = copysign(1, x);
    } else if (larger == INF) {
        up = up == INF;
        x = fabs(x) == INF ? copysign(1, x) : 0;
    } else {
        double scale = larger > 0x1p1000 ? 0x1p-30 : larger < 1 ? 0x1p200 : 1;
        up *= scale;
        x *= scale;
    }
    return copysign(angle(exactly(up), exactly(x)), y);
}

static double d_atan(double x) { return d_atan2(x, 1); }

/* sqrt(1 - x^2) */
static pair other_side(double x) { return root(plus(exactly(1), negated(product(x, x)))); }

static double d_asin(double x) { return fabs(x) <= 1 ? copysign(angle(exactly(fabs(x)), other_side(x)), x) : NAN; }
static double d_acos(double x) { return fabs(x) <= 1 ? angle(other_side(x), exactly(x)) : NAN; }

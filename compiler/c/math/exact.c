
/* Functions whose result needs no approximation, or only a square root. */

static double d_round(double x)
{
    double whole = trunc(x);
    return fabs(x - whole) >= 0.5 ? whole + copysign(1, x) : whole;
}

static double d_fdim(double x, double y) { return x <= y ? 0 : x - y; }
static double d_logb(double x) { return is_ordinary(x) ? exponent(x) : x == 0 ? -INF : fabs(x); }

static double d_frexp(double x, int *k)
{
    *k = is_ordinary(x) ? exponent(x) + 1 : 0;
    return scaled(x, -*k);
}

static double d_ldexp(double x, int k)
{
    int own;
    double fraction = d_frexp(x, &own);
    long total = (long)own + k;
    return scaled(fraction, total < -1100 ? -1100 : total > 1100 ? 1100 : total);
}

/* Long division, 50 bits of the quotient at a time. Each step is exact. */
static double d_fmod(double x, double y)
{
    double rest = fabs(x), divisor = fabs(y);
    if (!(rest < INF && divisor > 0))
        return NAN;
    if (rest < divisor)
        return x;
    for (int step = (exponent(rest) - exponent(divisor)) / 50; step >= 0; step--) {
        double part = d_ldexp(divisor, 50 * step);
        rest = fma(-trunc(rest / part), part, rest);
        if (rest < 0)
            rest += part;
    }
    return copysign(rest, x);
}

static double d_remainder(double x, double y)
{
    double divisor = fabs(y), rest = fabs(d_fmod(x, 2 * divisor));
    if (rest > divisor - rest) {
        rest -= divisor;
        if (rest >= divisor - rest)
            rest -= divisor;
    }
    return copysign(1, x) * rest;
}

static double d_hypot(double x, double y)
{
    double larger = fmax(fabs(x), fabs(y));
    if (larger == INF)
        return INF;
    double scale = larger > 0x1p400 ? 0x1p-600 : larger < 0x1p-400 ? 0x1p700 : 1;
    x *= scale;
    y *= scale;
    return rounded(root(plus(product(x, x), product(y, y)))) / scale;
}

static double d_modf(double x, double *whole)
{
    *whole = trunc(x);
    return copysign(fabs(x) == INF ? 0 : x - *whole, x);
}

/* The quotient's last three bits, with its sign. */
static double d_remquo(double x, double y, int *bits)
{
    double size = fabs(y), part = d_fmod(fabs(x), 8 * size), rest = d_remainder(x, y);
    double whole = size < INF ? rint(part / size - copysign(1, x) * rest / size) : 0;
    *bits = rest == rest ? whole * copysign(1, x) * copysign(1, y) : 0;
    return rest;
}

static int d_ilogb(double x) { return is_ordinary(x) ? exponent(x) : fabs(x) == INF ? 0x7fffffff : -0x7fffffff - 1; }
static int narrowed(long k) { return k < -9999 ? -9999 : k > 9999 ? 9999 : k; }

/* The public functions of other shapes than math.rs writes. */

long lround(double x) { return d_round(x); }
long lroundf(float x) { return d_round(x); }
long llround(double x) { return d_round(x); }
long llroundf(float x) { return d_round(x); }
double frexp(double x, int *k) { return d_frexp(x, k); }
float frexpf(float x, int *k) { return d_frexp(x, k); }
double ldexp(double x, int k) { return d_ldexp(x, k); }
float ldexpf(float x, int k) { return d_ldexp(x, k); }
double scalbn(double x, int k) { return d_ldexp(x, k); }
float scalbnf(float x, int k) { return d_ldexp(x, k); }
double modf(double x, double *whole) { return d_modf(x, whole); }

float modff(float x, float *whole)
{
    double wide, fraction = d_modf(x, &wide);
    *whole = wide;
    return fraction;
}

void sincos(double x, double *sine, double *cosine)
{
    *sine = d_sin(x);
    *cosine = d_cos(x);
}

void sincosf(float x, float *sine, float *cosine)
{
    *sine = d_sin(x);
    *cosine = d_cos(x);
}

double remquo(double x, double y, int *bits) { return d_remquo(x, y, bits); }
float remquof(float x, float y, int *bits) { return d_remquo(x, y, bits); }
int ilogb(double x) { return d_ilogb(x); }
int ilogbf(float x) { return d_ilogb(x); }
double scalbln(double x, long k) { return d_ldexp(x, narrowed(k)); }
float scalblnf(float x, long k) { return d_ldexp(x, narrowed(k)); }

static double d_nextafter(double x, double y)
{
    if (!(x < y || x > y))
        return x == y ? y : x + y;
    return x == 0 ? copysign(0x1p-1074, y) : __hc_double(__hc_bits(x) + ((x < y) == (x > 0) ? 1 : -1));
}

static float d_nextafterf(float x, double y)
{
    union { float value; unsigned bits; } next = {x};
    if (!(x < y || x > y))
        return x == y ? y : x + y;
    next.bits += (x < y) == (x > 0) ? 1 : -1;
    return x == 0 ? copysign(0x1p-149, y) : next.value;
}

double nextafter(double x, double y) { return d_nextafter(x, y); }
float nextafterf(float x, float y) { return d_nextafterf(x, y); }

/* The front end passes the direction as it was before it became a `long double`. */
double nexttoward(double x, double y) { return d_nextafter(x, y); }
float nexttowardf(float x, double y) { return d_nextafterf(x, y); }

/* The device's <math.h>. The front end lowers these files like any user's routines, so every
 * device computes the same bits. They are joined into one text, and use no macros.
 *
 * Each function works in pairs of doubles and rounds once, at the end. It is then nearly always
 * correctly rounded, as glibc's are, so results rarely differ from the serial build's at all.
 * The polynomials are Taylor series, cut off below 2^-60 of the result.
 *
 * A public function calls only static ones, since a program may define any public name itself. */

typedef unsigned long u64;

/* Single operations of the IR. */
double fma(double, double, double), fabs(double), sqrt(double), rint(double), trunc(double);
double floor(double), copysign(double, double), fmin(double, double), fmax(double, double);
u64 __hc_bits(double);
double __hc_double(u64);

static const double INF = __builtin_inf(), NAN = __builtin_nan("");

/* The number hi + lo, with lo much the smaller. */
typedef struct { double hi, lo; } pair;

static pair exactly(double x) { return (pair){x, 0}; }
static double rounded(pair a) { return a.hi + a.lo; }
static pair negated(pair a) { return (pair){-a.hi, -a.lo}; }

/* Exact if a is zero or has at least the exponent of b. */
static pair ordered_sum(double a, double b)
{
    double hi = a + b;
    return (pair){hi, (a - hi) + b};
}

static pair sum(double a, double b)
{
    double hi = a + b, b_part = hi - a;
    return (pair){hi, (a - (hi - b_part)) + (b - b_part)};
}

static pair product(double a, double b)
{
    double hi = a * b;
    return (pair){hi, fma(a, b, -hi)};
}

static pair plus(pair a, pair b)
{
    pair s = sum(a.hi, b.hi);
    return ordered_sum(s.hi, s.lo + (a.lo + b.lo));
}

static pair times(pair a, pair b)
{
    pair p = product(a.hi, b.hi);
    return (pair){p.hi, fma(a.hi, b.lo, fma(a.lo, b.hi, p.lo))};
}

static pair over(pair a, pair b)
{
    double q = a.hi / b.hi;
    return (pair){q, fma(-q, b.lo, fma(-q, b.hi, a.hi) + a.lo) / b.hi};
}

static pair root(pair a)
{
    double r = sqrt(a.hi);
    return (pair){r, r == 0 ? 0 : (fma(-r, r, a.hi) + a.lo) / (2 * r)};
}

/* For k from -1022 to 1023. */
static double two_to(int k) { return __hc_double((u64)(k + 1023) << 52); }

/* For x near 1, and k within 2000 of zero. Only the second product can round. */
static double scaled(double x, int k) { return x * two_to(k >> 1) * two_to(k - (k >> 1)); }

/* The k with 2^k <= |x| < 2^(k+1), for a finite x other than zero. */
static int exponent(double x)
{
    int tiny = fabs(x) < 0x1p-1022;
    return (int)(__hc_bits(tiny ? x * 0x1p54 : x) >> 52 & 0x7ff) - (tiny ? 1077 : 1023);
}

static int is_ordinary(double x) { return x != 0 && fabs(x) < INF; }

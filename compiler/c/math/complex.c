
/* <complex.h>, by the textbook's formulas: each part is within a few ulp of the larger one. */

typedef double _Complex complex;

static complex d_cexp(complex z)
{
    double size = d_exp(__real__ z), angle = __imag__ z;
    return __builtin_complex(size * d_cos(angle), angle == 0 ? angle : size * d_sin(angle));
}

static double d_cabs(complex z) { return d_hypot(__real__ z, __imag__ z); }
static double d_carg(complex z) { return d_atan2(__imag__ z, __real__ z); }
static complex d_clog(complex z) { return __builtin_complex(d_log(d_cabs(z)), d_carg(z)); }

static complex d_csqrt(complex z)
{
    double x = __real__ z, y = __imag__ z;
    double larger = sqrt(0.5 * fabs(x) + 0.5 * d_cabs(z));
    double smaller = larger == 0 ? 0 : 0.5 * fabs(y) / larger;
    return __builtin_complex(x >= 0 ? larger : smaller, copysign(x >= 0 ? smaller : larger, y));
}

static complex d_csinh(complex z)
{
    double x = __real__ z, y = __imag__ z;
    return __builtin_complex(d_sinh(x) * d_cos(y), d_cosh(x) * d_sin(y));
}

static complex d_ccosh(complex z)
{
    double x = __real__ z, y = __imag__ z;
    return __builtin_complex(d_cosh(x) * d_cos(y), d_sinh(x) * d_sin(y));
}

static complex times_i(complex z) { return __builtin_complex(-__imag__ z, __real__ z); }
static complex d_ccos(complex z) { return d_ccosh(times_i(z)); }
static complex d_csin(complex z) { return -times_i(d_csinh(times_i(z))); }
static complex d_cpow(complex z, complex power) { return z == 0 ? power == 0 : d_cexp(power * d_clog(z)); }

double cabs(complex z) { return d_cabs(z); }
double carg(complex z) { return d_carg(z); }
float cabsf(float _Complex z) { return d_cabs(z); }
float cargf(float _Complex z) { return d_carg(z); }
complex cpow(complex z, complex power) { return d_cpow(z, power); }
float _Complex cpowf(float _Complex z, float _Complex power) { return d_cpow(z, power); }

/* The functions of <math.h> that take numbers apart. Their results are exact. */
#include <float.h>
#include <math.h>

#include "check.h"

static const double values[] = {0, 1, 2.5, 7, 29, 1e-3, 12345.678, 1e30, 0x1p-1074, DBL_MIN, DBL_MAX, INFINITY};
enum { N = 2 * sizeof values / sizeof *values };
static double reals[N][N][12];
static int integers[N][N][4];

int main(void)
{
#pragma acc parallel loop collapse(2)
    for (int j = 0; j < N; j++)
        for (int i = 0; i < N; i++) {
            double x = (j % 2 ? -1 : 1) * values[j / 2], y = (i % 2 ? -1 : 1) * values[i / 2];
            double *real = reals[j][i], whole;
            int bits = 0, power;
            real[0] = nextafter(x, y);
            real[1] = nextafterf(x, y);
            real[2] = scalbln(x, (i - 12L) * (i - 12) * (i - 12));
            real[3] = scalblnf(x, i - 12);
            real[4] = frexp(x, &power);
            real[5] = modf(x, &whole);
            real[6] = whole;
            real[7] = isfinite(x) && y != 0 ? remquo(x, y, &bits) : 0;
            real[8] = ldexp(x, i);
            real[9] = nexttoward(x, y);
            real[10] = nexttowardf(x, y);
            real[11] = nexttoward(x, 0) + nexttowardf(y, INFINITY);
            integers[j][i][0] = bits % 8;
            integers[j][i][1] = isfinite(x) ? power : 0;
            integers[j][i][2] = x != 0 ? ilogb(x) : 0;
            integers[j][i][3] = fabs(x) < 1e9 ? lround(x) + lrint(x) : 0;
        }
    SHOW(reals), SHOW(integers);
}

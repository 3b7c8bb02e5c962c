/* `_Complex` arithmetic has the host's bits, and its functions are close to the host's. */
#include <complex.h>
#include "check.h"

#define N 100

static double complex turned(double complex z, double by) { return z * (by + 2 * I) - by; }

static double complex functions(double complex z)
{
    return cexp(z) + clog(z) + csqrt(z) + csin(z) + ccos(z) + cpow(z, 1.5 + I) + cabs(z) + carg(z);
}

int main(void)
{
    double complex a[N], b[N], close[N], shift = 0.5 - I, total = 1 + I;
    float complex c[N];
    int equal = 0;
    for (int i = 0; i < N; i++)
        a[i] = noise(i) - 0.5 + I * (noise(N + i) - 0.5);

#pragma acc parallel loop reduction(+: total, equal)
    for (int i = 0; i < N; i++) {
        double complex z = turned(a[i], i) / a[(i + 1) % N], pair[2] = {1, shift};
        z *= conj(a[i]);
        z -= 1 / pair[i % 2];
        __imag__ z += creal(-z);
        b[i] = i % 3 ? z / 3 : 2 - z;
        c[i] = (float complex)z * (float complex)a[i] / (float complex)shift;
        total += i + 2 * i * I;
        equal += pair[i % 2] == shift && z;
        close[i] = functions(a[i]);
    }
    SHOW(b);
    SHOW(c);
    int far = 0;
    for (int i = 0; i < N; i++)
        far += !(cabs(close[i] - functions(a[i])) < 1e-13);
    printf("total %g %g, equal %d, far %d\n", creal(total), cimag(total), equal, far);
    return 0;
}

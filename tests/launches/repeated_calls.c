/* Mathematical functions wherever the passes look, and a routine that is called many times. */
#include <math.h>
#include <stdio.h>
enum { N = 40, S = 4 };
static double a[N], b[N], c[N][N];

/* It has a private array of its own, leaves a loop early, and carries a scalar between its calls. */
static double relax(double *m, double *v, double carried)
{
    double saved[S];
    for (int p = 0; p < S; p++) {
        saved[p] = v[p];
        for (int q = 0; q < S; q++) {
            if (m[p * S + q] > 50)
                break;
            v[p] += 0.01 * m[p * S + q] * exp(-v[q]) + 0.001 * carried;
        }
        carried = 0.5 * carried + log(1 + fabs(v[p] - saved[p]));
    }
    return carried;
}

#define FOUR(call) call; call; call; call

static void show(const char *name, const double *cells, int count)
{
    double sum = 0;
    for (int i = 0; i < count; i++)
        sum += cells[i] * (i % 7 + 1);
    printf("%s %.9g\n", name, sum);
}

int main(int argc, char **argv)
{
    double x = argc + 0.5, total = 0, most = 0, last = 0, chain = 0.3, scale = 0;
    int levels = argc + 2;
    for (int i = 0; i < N; i++)
        a[i] = 0.1 * i;

#pragma acc parallel loop reduction(+:total) reduction(max:most) copy(a, b)
    for (int i = 0; i < N; i++) {
        double unused = tanh(a[i]);
        total += exp(-a[i]) * sinf(a[i]) > 9 ? 1 : exp(-a[i]);
        most = fmax(most, pow(a[i], x) * cos(a[i]));
        b[i] = i % 3 ? atan2(a[i], x) : fmod(a[i], 0.7);
    }
    printf("%.9g %.9g\n", total, most);
    show("b", b, N);

    /* The host works out a scale, a bound and a subscript, and a recurrence stays in order. */
#pragma acc kernels copy(a, b, c)
    {
        scale = exp(x);
        for (int i = 0; i < (int)(pow(2, levels) + 0.5); i++)
            b[i + (int)log(scale * scale * 2)] = scale * a[i];
        for (int i = 0; i < N; i++)
            a[i] = chain = cos(chain + a[i]);
        for (int j = 0; j < N; j++) {
            double row = erf(0.1 * j);
            for (int i = 0; i < N; i++)
                c[j][i] = last = row + cbrt(i + x);
        }
    }
    printf("%.9g %.9g %.9g\n", scale, chain, last);
    show("b", b, N);
    show("c", c[0], N * N);

#pragma acc parallel loop copy(a)
    for (int i = 0; i < 3; i++)
        printf("%d %.9g\n", i, sinh(a[i]));

    for (int turn = 0; turn < 2; turn++) {
#pragma acc parallel loop copy(a, b)
        for (int i = 0; i < N; i++) {
            double m[S * S], u[S], v[S], carried = a[i];
            for (int k = 0; k < S * S; k++)
                m[k] = u[k % S] = v[k % S] = (i + k * turn) % 53;
            for (int level = 0; level < levels; level++) {
                FOUR(carried = relax(m, u, carried));
                FOUR(v[level % S] = relax(m, v, u[0]));
            }
            b[i] = carried + u[1] + v[2];
        }
        show("b", b, N);
    }
}

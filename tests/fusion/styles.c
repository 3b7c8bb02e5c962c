/* One sweep, written in many ways. Each loop that is marked must be fused. */
#include "solver.h"

#define MEAN(k) 0.25 * (a[(k) - 1] + a[(k) + 1] + a[(k) - NX] + a[(k) + NX])
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define EACH_STEP for (int t = 0; t < 20; t++, old = a, a = b, b = old)

enum { N = NX * NY, SAMPLES = 9000 };
static double first[N], second[N], wavelet[SAMPLES];
static int west[NX], east[NX];
static char is_wet[N];

int main(void)
{
    double *a = first, *b = second, *old;
    for (int k = 0; k < N; k++)
        a[k] = noise(k), b[k] = noise(N + k), is_wet[k] = k > NX && k < N - NX && noise(3 * k) > 0.1;
    for (int i = 0; i < NX; i++)
        west[i] = (i + NX - 1) % NX, east[i] = i + (i < NX - 1), wavelet[i] = noise(i);
#pragma acc data copy(a[:N], b[:N]) copyin(is_wet, west, east, wavelet)
    {
        EACH_STEP
#pragma acc parallel loop
            for (int k = 0; k < N; k++) { /* fused */
                int i = k % NX, j = k / NX;
                if (i > 0 && i < NX - 1 && j > 0 && j < NY - 1)
                    b[k] = MEAN(k);
            }
        EACH_STEP
#pragma acc parallel loop
            for (int k = NX + 1; k < N - NX - 2; k++) /* fused */
                b[k] = MEAN(k);
        EACH_STEP
#pragma acc parallel loop collapse(2)
            for (int j = NY - 1; j >= 0; j--) /* fused */
                for (int i = 0; i < NX; i++)
                    if (is_wet[j * NX + i])
                        b[j * NX + i] = MEAN(j * NX + i);
        EACH_STEP
#pragma acc parallel loop collapse(2)
            for (int j = 1; j < NY - 1; j++) /* fused */
                for (int i = 0; i < NX; i++)
                    b[j * NX + i] = 0.5 * (a[(j - 1) * NX + west[i]] + a[j * NX + ((i - 2) % NX + NX) % NX] / 8 + a[(j + 1) * NX + east[i]])
                        + (i == 9 && j == 9 ? wavelet[t] : 0);
        EACH_STEP
#pragma acc parallel loop collapse(2)
            for (int j = 0; j < NY; j++) /* fused */
                for (int i = 0; i < NX; i++)
                    b[j * NX + i] = 0.5 * (a[MAX(j - 1, 0) * NX + MAX(i - 3, 0)] + a[j * NX + NX - 1 - MAX(NX - 3 - i, 0)]);
        EACH_STEP
#pragma acc parallel loop collapse(2)
            for (int j = 1; j < NY - 1; j++) /* fused */
                for (int i = 1; i < NX - 2; i++)
                    if (i % 2)
                        b[j * NX + i] = MEAN(j * NX + i), b[j * NX + i + 1] = a[j * NX + i];
        double time = 40;
        EACH_STEP {
            double most = 0;
            time += 0.1;
#pragma acc parallel loop collapse(2) reduction(max:most)
            for (int j = 1; j < NY - 1; j++) /* fused */
                for (int i = 1; i < NX - 1; i++)
                    most = fmax(most, b[j * NX + i] = MEAN(j * NX + i) + 1e-3 * (time - t));
            printf("%a\n", most);
        }
        EACH_STEP {
#pragma acc parallel loop collapse(2)
            for (int j = 1; j < NY - 1; j++) /* fused */
                for (int half = 0; half < NX / 2; half++) {
                    int i = 2 * half + 1 + (j & 1);
                    if (i < NX - 1)
                        b[j * NX + i] = MEAN(j * NX + i) + 0.1 * b[j * NX + i - 1];
                }
#pragma acc parallel loop
            for (int i = 1; i < NY - 1; i++)
                b[i] = b[NX + i], b[i * NX] = t;
        }
    }
    print_hash(a, sizeof first);
    print_hash(b, sizeof second);
}

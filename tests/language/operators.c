/* Every operator, with C's conversions, short circuits and side effects. */
#include <limits.h>
#include <math.h>
#include <stdbool.h>
#include <stddef.h>

#include "check.h"

#define N 67
#define MAX(a, b) ({ __typeof__(a) a_ = (a), b_ = (b); a_ > b_ ? a_ : b_; })

enum colour { RED = -1, GREEN, BLUE = 7 };
struct pair { char tag; double value; };

static long whole[N][40];
static double real[N][24];
static unsigned char bytes[N];
static bool flags[N];
static short shorts[N];

int main(void)
{
    signed char tiny = -100;
    unsigned short word = 65000;
    unsigned wide = 4000000000u;
    float single = 0.1f;
    bool yes = true;
    enum colour colour = BLUE;
    const int *missing = NULL;

#pragma acc parallel loop
    for (int i = 0; i < N; i++) {
        long *out = whole[i];
        int k = i - 30, n = 0;
        unsigned char c = 200 + i;
        *out++ = tiny * c;
        *out++ = word + word;
        *out++ = wide + k;
        *out++ = wide * 3L + k;
        *out++ = k / 7 * 100 + k % 7;
        *out++ = (unsigned)k / 7;
        *out++ = (k >> 2) + ((unsigned)k >> 28) + (1L << (i % 60)) + (c << 20);
        *out++ = (k < wide) + 2 * (k < 3L) + 4 * (c > tiny) + 8 * (-k <= k) + 16 * (k != 0) + 32 * !k;
        *out++ = ~c + -c + +c + (k & 12 | k ^ 5);
        *out++ = c += 100;
        *out++ = c *= 1.5f / 2;
        *out++ = c >>= 1;
        *out++ = c-- + 1000 * n++;
        *out++ = --c + 1000 * ++n;
        *out++ = k > 0 && (n += 5) > 6;
        *out++ = k > 9 || n--;
        *out++ = k % 2 ? n++ : (n -= 3, n * 2);
        *out++ = n;
        *out++ = missing && *missing;
        *out++ = k != 0 ? 1000 / k : INT_MIN;
        *out++ = (int)(k * 0.7) + (long)(k * 1e10) + (unsigned char)(i * 2.5f);
        *out++ = (bool)k + (bool)0.25 + yes + (colour == BLUE) + RED + 'a';
        *out++ = sizeof(struct pair) + offsetof(struct pair, value) + sizeof whole[0] + _Alignof(double);
        *out++ = MAX(k, n) + abs(k) + labs(k * 5000000000L);
        *out++ = 3[whole[i]] + *(whole[i] + 5 - 1) + (&whole[i][9] - &whole[i][2]) + (&whole[i][1] < whole[i]);
        n = k = 3;
        k /= 0.4;
        k %= 4;
        k <<= 2L;
        k ^= n | 8;
        *out++ = k;
        *out++ = isnan(sqrt(i - 5.0)) + 2 * !!isinf(1.0 / (i - 3)) + 4 * !!isfinite(single) + 8 * !!signbit(-0.0 * i);
        *out++ = lround(i * -0.5) + lrint(i * 0.5);
        bytes[i] = i;
        bytes[i] -= 9;
        flags[i] = i & 6;
        flags[i] |= i == 1;
        shorts[i] = i * 1000;
        shorts[i]++;

        double x = noise(i) - 0.5, *to = real[i];
        float f = x;
        *to++ = f * single + 1;
        *to++ = f * 0.1;
        *to++ = f += x;
        *to++ = f++ / 3;
        *to++ = (float)(wide + i) + (double)(ULONG_MAX - i) + (float)(LONG_MAX / (i + 1));
        *to++ = -x + fabs(x) + fabsf(f) + sqrtf(f + 2) + sqrt(x + 1);
        *to++ = floor(9 * x) + ceil(9 * x) * 10 + trunc(9 * x) * 100 + rint(i * 0.5) * 1000 + round(i * -0.5);
        *to++ = fmin(x, NAN) + fmaxf(f, 0.7f) + copysign(2, x) + copysignf(f, -1);
        *to++ = fma(x, x, -x * x) + pow(x, 2) + pow(x, -1) + powf(f, 2);
        *to++ = x > 0 ? 1 : f;
        *to++ = fmin(HUGE_VAL, INFINITY) > x;
        const double fixed = 2.5;
        *to++ = *&fixed;
        int exponent;
        double integer;
        *to++ = frexp(x * 100, &exponent) + ldexp(x, i);
        *to++ = modf(x * 100, &integer) + exponent;
        *to++ = integer + fmod(i, 2.5);
    }
    for (int k = 0; k < 28; k++) {
        long sum = 0;
        for (int i = 0; i < N; i++)
            sum = sum * 3u % 1000000007 + whole[i][k] % 1000003;
        printf("%d %ld\n", k, sum);
    }
    SHOW(whole), SHOW(real), SHOW(bytes), SHOW(flags), SHOW(shorts);
    return 0;
}

/* Loops in every shape: what they visit, and what their variables hold afterwards. */
#include "check.h"

#define N 100
static int hit[N], grid[12][N];
static int gi, gj;

static int smaller(int a, int b) { return a < b ? a : b; }

static void report(const char *header, long last)
{
    printf("%s: %ld ", header, last);
    SHOW(hit);
    memset(hit, 0, sizeof hit);
}

#define TRY(type, ...)                                           \
    do {                                                         \
        type i = 77;                                             \
        _Pragma("acc kernels") for (__VA_ARGS__) hit[(long)i] += 1 + i; \
        report(#__VA_ARGS__, i);                                 \
    } while (0)

static void shapes(int n, int three, size_t size, int zero)
{
    TRY(int, i = 0; i < n; i++);
    TRY(int, i = 5; i <= n - 1; i += three);
    TRY(int, i = n - 1; i >= 0; i -= 7);
    TRY(int, i = n - 1; i > 3; i = i - three);
    TRY(int, i = n - 1; i > 3; i += -three);
    TRY(int, i = 2; n > i; i = 4 + i);
    TRY(int, i = 1; i != 61; i += three);
    TRY(int, i = 61; i != 1; i += -three);
    TRY(int, i = 9; i < zero; i += three);
    TRY(int, i = 9; i < 9; i += zero);
    TRY(int, i = -1; i < size; i++);
    TRY(int, i = 1; i < n; i *= 2);
    TRY(int, i = 0; i * i < n; ++i);
    TRY(int, i = 0; i < n / 2.5; ++i);
    TRY(int, i = 90; i >= n / 7.0; i -= 2);
    TRY(int, i = 0; i <= 0.0 / zero; ++i);
    TRY(int, i = 0; i < smaller(n, 40); ++i);
    TRY(int, i = 0; i < n && i < 30; ++i);
    TRY(int, ; i < n; ++i);
    TRY(size_t, i = 1; i + 1 < size; ++i);
    TRY(size_t, i = size; i-- > 0;);
    TRY(size_t, i = size; i--;);
    TRY(size_t, i = size; --i > 4;);
    TRY(size_t, i = size - 1; i < size; i--);
    TRY(size_t, i = zero - 1; i < size; i++);
    TRY(size_t, i = size - 1; i != (size_t)-1; i--);
    TRY(unsigned, i = n - 1; i != -1u; i--);
    TRY(unsigned, i = n - 1; i >= 2; i -= 2);
    TRY(unsigned char, i = 3; i < 90; i += 5);
    TRY(short, i = 90; i >= 0; i--);
    TRY(long long, i = 0; i <= n - 2; i += 2);
    TRY(double, i = 0; i < 9; i += 1.5);
}

int main(int argc, char **argv)
{
    int n = N + argc - 1, i, j, k = 0, found = -1;
    shapes(n, 3, n, 0);

#pragma acc parallel loop
    for (j = 0; j < 12; j++)
        for (i = j; i < n - j; i++)
            grid[j][i] = i * j;
    printf("%d %d\n", i, j);

#pragma acc parallel loop collapse(2)
    for (gj = 11; gj >= 0; gj -= 2) {
        for (gi = 0; gi < n; gi++)
            grid[gj][gi] += gi - gj;
    }

#pragma acc serial
    for (i = 0, k = 5; i < n; i++, k += 2) {
        if (grid[5][i] > 200) {
            found = i;
            break;
        }
    }
    printf("%d %d %d\n", i, k, found);

#pragma acc kernels
    {
        int row = 1;
        while (row < 12) {
            int left = n;
            while (left--)
                grid[row][left] += grid[row - 1][left];
            row++;
        }
        for (int end = 50, at = 0; at < end; at++)
            end -= hit[at] = at % 3 == 0;
        for (int at = 0; at < grid[0][1] + 9; at++)
            grid[0][1] -= at % 2;
        for (int at = 0; at < n; at++)
            at += hit[at] += 2;
        for (int *cell = grid[3]; cell != grid[4]; cell++)
            *cell ^= 5;
    }
    SHOW(grid), SHOW(hit);
    return 0;
}

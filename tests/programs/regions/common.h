/* What the cases in this folder share. cli/tests/programs/regions.rs explains their comments. */
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { M = 37, N = 45 };

#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define SHOW(array) show(#array, array, sizeof array)

static double a[M][N], b[M][N], c[M][N], x[N], y[N];
static int order[N];

static void show(const char *name, const void *data, size_t bytes)
{
    uint64_t hash = 14695981039346656037u;
    for (size_t at = 0; at < bytes; at++)
        hash = (hash ^ ((const unsigned char *)data)[at]) * 1099511628211u;
    printf("%s %016llx\n", name, (unsigned long long)hash);
}

/* A repeatable value in (0, 1]. */
static double noise(void)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return ((state >> 11) + 1) / 9007199254740992.0;
}

static void fill(void)
{
    for (int i = 0; i < N; i++) {
        x[i] = noise(), y[i] = noise(), order[i] = i * 7 % N;
        for (int j = 0; j < M; j++)
            a[j][i] = noise(), b[j][i] = noise(), c[j][i] = noise();
    }
}

static void show_all(void)
{
    SHOW(a), SHOW(b), SHOW(c), SHOW(x), SHOW(y);
}

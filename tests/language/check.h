/* What the programs here share. Each has to print what its serial build prints. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static inline void show_bytes(const char *name, const void *data, size_t bytes)
{
    uint64_t hash = 14695981039346656037u;
    for (size_t at = 0; at < bytes; at++)
        hash = (hash ^ ((const unsigned char *)data)[at]) * 1099511628211u;
    printf("%s %016llx\n", name, (unsigned long long)hash);
}

#define SHOW(array) show_bytes(#array, array, sizeof array)

static inline double noise(size_t index)
{
    uint64_t bits = (index + 1) * 0x9e3779b97f4a7c15u;
    return (double)((bits ^ bits >> 31) * 0xbf58476d1ce4e5b9u >> 40) / 16777216.0;
}

static inline double *noisy(size_t count, size_t seed)
{
    double *values = (double *)malloc(count * sizeof *values);
    for (size_t at = 0; at < count; at++)
        values[at] = noise(seed * 1000003 + at);
    return values;
}

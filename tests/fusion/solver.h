/* What the programs here share. Each is small by default, and a benchmark with -DNX=… and so on. */
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#ifndef NX
#define NX 141
#endif
#ifndef NY
#define NY 43
#endif
#ifndef NZ
#define NZ 19
#endif
#ifndef STEPS
#define STEPS 45
#endif

/* A repeatable value in [0, 1) for each index. */
static double noise(size_t index)
{
    uint64_t bits = (index + 1) * 0x9e3779b97f4a7c15u;
    bits = (bits ^ (bits >> 31)) * 0xbf58476d1ce4e5b9u;
    return (double)(bits >> 40) / 16777216.0;
}

static double seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + 1e-9 * now.tv_nsec;
}

static void print_time(double start, int steps, size_t cells)
{
    fprintf(stderr, "loop_seconds %.6f steps %d cells %zu\n", seconds() - start, steps, cells);
}

static void print_hash(const void *data, size_t bytes)
{
    uint64_t hash = 14695981039346656037u;
    for (size_t at = 0; at < bytes; at += 4) {
        uint32_t word;
        memcpy(&word, (const char *)data + at, 4);
        hash = (hash ^ word) * 1099511628211u;
    }
    printf("%016llx\n", (unsigned long long)hash);
}

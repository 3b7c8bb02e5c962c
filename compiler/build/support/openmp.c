/* The routines of <omp.h>. The device is number 0, and the host number 1. */
#include <unistd.h>

#include "support.h"

enum { THE_HOST = 1 };

static int is_host(int device) { return device == THE_HOST || device == -1; }

#define CONSTANT(name, value) \
    WEAK int omp_##name(void) { return value; }
CONSTANT(get_num_devices, 1)
CONSTANT(get_initial_device, THE_HOST)
CONSTANT(get_device_num, THE_HOST)
CONSTANT(is_initial_device, 1)

/* Without clang's OpenMP library, the host has one thread. */
#ifndef THREADS
CONSTANT(get_num_threads, 1)
CONSTANT(get_max_threads, 1)
CONSTANT(get_thread_limit, 1)
CONSTANT(get_thread_num, 0)
CONSTANT(get_num_procs, sysconf(_SC_NPROCESSORS_ONLN))
CONSTANT(in_parallel, 0)
CONSTANT(in_final, 0)
CONSTANT(get_dynamic, 1)
CONSTANT(get_nested, 0)
CONSTANT(get_cancellation, 0)
CONSTANT(get_level, 0)
CONSTANT(get_active_level, 0)
CONSTANT(get_max_active_levels, 0)
CONSTANT(get_max_task_priority, 0)
CONSTANT(get_num_teams, 1)
CONSTANT(get_max_teams, 1)
CONSTANT(get_teams_thread_limit, 1)
CONSTANT(get_team_num, 0)

WEAK double omp_get_wtick(void) { return 1e-9; }
WEAK void omp_set_num_threads(int count) {}
WEAK void omp_set_dynamic(int allowed) {}
WEAK void omp_set_nested(int allowed) {}
WEAK void omp_set_max_active_levels(int levels) {}
WEAK void omp_set_num_teams(int count) {}
WEAK void omp_set_teams_thread_limit(int count) {}
WEAK void omp_set_schedule(int kind, int chunk) {}
WEAK void omp_get_schedule(int *kind, int *chunk) { *kind = 1, *chunk = 0; }

/* A lock counts how often its one thread holds it. */
#define LOCK(kind, may_nest)                                  \
    WEAK void omp_init_##kind(int *lock) { *lock = 0; }       \
    WEAK void omp_destroy_##kind(int *lock) {}                \
    WEAK void omp_set_##kind(int *lock) { ++*lock; }          \
    WEAK void omp_unset_##kind(int *lock) { --*lock; }        \
    WEAK int omp_test_##kind(int *lock) { return may_nest || !*lock ? ++*lock : 0; }
LOCK(lock, 0)
LOCK(nest_lock, 1)
#endif

static _Thread_local int default_device;
WEAK int omp_get_default_device(void) { return default_device; }
WEAK void omp_set_default_device(int device) { default_device = device; }
/* For Fortran that calls it without `use omp_lib`. */
WEAK void omp_set_default_device_(const int *device) { omp_set_default_device(*device); }

WEAK void *omp_target_alloc(size_t bytes, int device)
{
    return is_host(device) ? malloc(bytes) : hc_device_allocate(__func__, bytes);
}

WEAK void omp_target_free(void *memory, int device)
{
    if (is_host(device))
        free(memory);
    else
        hc_device_free(__func__, memory);
}

WEAK int omp_target_is_present(const void *host, int device)
{
    return is_host(device) || hc_is_present(__func__, host, 0);
}

WEAK void *omp_get_mapped_ptr(const void *host, int device)
{
    return is_host(device) ? (void *)host : hc_to_device(__func__, host);
}

WEAK int omp_target_memcpy(char *to, const char *from, size_t bytes, size_t to_offset, size_t from_offset,
                           int to_device, int from_device)
{
    hc_copy(__func__, to + to_offset, from + from_offset, bytes);
    return 0;
}

WEAK int omp_target_memcpy_rect(char *to, const char *from, size_t element, int rank, const size_t *volume,
                                const size_t *to_offsets, const size_t *from_offsets, const size_t *to_sizes,
                                const size_t *from_sizes, int to_device, int from_device)
{
    if (!to && !from)
        return 15; /* the most dimensions */
    size_t to_stride = element, from_stride = element;
    for (int inner = 1; inner < rank; inner++)
        to_stride *= to_sizes[inner], from_stride *= from_sizes[inner];
    to += *to_offsets * to_stride, from += *from_offsets * from_stride;
    if (rank == 1)
        hc_copy(__func__, to, from, *volume * element);
    if (rank == 2)
        hc_copy_rows(__func__, to + to_offsets[1] * element, to_stride, from + from_offsets[1] * element, from_stride,
                     volume[1] * element, *volume);
    for (size_t row = 0; rank > 2 && row < *volume; row++)
        omp_target_memcpy_rect(to + row * to_stride, from + row * from_stride, element, rank - 1, volume + 1,
                               to_offsets + 1, from_offsets + 1, to_sizes + 1, from_sizes + 1, 0, 0);
    return 0;
}

WEAK int omp_target_associate_ptr(const void *host, const char *memory, size_t bytes, size_t offset, int device)
{
    hc_map(__func__, host, memory + offset, bytes);
    return 0;
}

WEAK int omp_target_disassociate_ptr(const void *host, int device)
{
    hc_unmap(__func__, host);
    return 0;
}

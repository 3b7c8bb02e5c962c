
/* Tells the runtime what the host does with its memory, for `--check`, and so that it knows the
 * bounds of what pointers lead to. */

/* A program that names this is linked so that its allocations are announced. */
HIDDEN void __hc_need_bounds(void) {}

#if defined CHECK || defined ALLOCATES
#include <malloc.h>
#include <stdio.h>

enum { HOST_READS, HOST_WRITES, HOST_FREES, HOST_ALLOCATES, HOST_ALLOCATES_MANAGED };

void hc_access(unsigned deed, const void *address, size_t bytes, void *place);

#define ANNOUNCE(deed, address, bytes) hc_access(deed, address, bytes, __builtin_return_address(0))

/* The linker sends the user's calls of the C library here. */
#define WATCH(result, name, parameters, arguments, deeds) \
    WEAK result __real_##name parameters;                 \
    HIDDEN result __wrap_##name parameters                \
    {                                                     \
        deeds;                                            \
        return __real_##name arguments;                   \
    }

/* Fortran's support code has this. */
WEAK HIDDEN void __hc_on_free(void *block);
WATCH(void, free, (void *block), (block),
      if (__hc_on_free) __hc_on_free(block); ANNOUNCE(HOST_FREES, block, malloc_usable_size(block)))
WATCH(void, _ZdlPv, (void *block), (block), ANNOUNCE(HOST_FREES, block, 1))
WATCH(void, _ZdaPv, (void *block), (block), ANNOUNCE(HOST_FREES, block, 1))
WATCH(void, _ZdlPvm, (void *block, size_t bytes), (block, bytes), ANNOUNCE(HOST_FREES, block, 1))
WATCH(void, _ZdaPvm, (void *block, size_t bytes), (block, bytes), ANNOUNCE(HOST_FREES, block, 1))
#endif

/* `ALLOCATES` is one of the last two deeds. */
#ifdef ALLOCATES
#define ALLOCATOR(name, parameters, arguments, size)     \
    WEAK void *__real_##name parameters;                 \
    HIDDEN void *__wrap_##name parameters                \
    {                                                    \
        void *block = __real_##name arguments;           \
        ANNOUNCE(ALLOCATES, block, size);                \
        return block;                                    \
    }
ALLOCATOR(malloc, (size_t bytes), (bytes), bytes)
ALLOCATOR(calloc, (size_t count, size_t size), (count, size), count * size)
ALLOCATOR(realloc, (void *old, size_t bytes), ((ANNOUNCE(HOST_FREES, old, 0), old), bytes), bytes)
ALLOCATOR(memalign, (size_t alignment, size_t bytes), (alignment, bytes), bytes)
ALLOCATOR(aligned_alloc, (size_t alignment, size_t bytes), (alignment, bytes), bytes)
ALLOCATOR(_Znwm, (size_t bytes), (bytes), bytes)
ALLOCATOR(_Znam, (size_t bytes), (bytes), bytes)
ALLOCATOR(_ZnwmSt11align_val_t, (size_t bytes, size_t alignment), (bytes, alignment), bytes)
ALLOCATOR(_ZnamSt11align_val_t, (size_t bytes, size_t alignment), (bytes, alignment), bytes)

int __real_posix_memalign(void **block, size_t alignment, size_t bytes);
HIDDEN int __wrap_posix_memalign(void **block, size_t alignment, size_t bytes)
{
    int error = __real_posix_memalign(block, alignment, bytes);
    ANNOUNCE(ALLOCATES, error ? 0 : *block, bytes);
    return error;
}
#endif

/* Code that was built for checking calls these before each load and store: clang's under the first
 * names, and gfortran's under the second. */
#ifdef CHECK
#define HOOK(name, deed, bytes) \
    HIDDEN void name(void *address) { ANNOUNCE(deed, address, bytes); }
#define HOOKS(bytes)                                          \
    HOOK(__sanitizer_cov_load##bytes, HOST_READS, bytes)      \
    HOOK(__sanitizer_cov_store##bytes, HOST_WRITES, bytes)    \
    HOOK(__tsan_read##bytes, HOST_READS, bytes)               \
    HOOK(__tsan_write##bytes, HOST_WRITES, bytes)
HOOKS(1)
HOOKS(2)
HOOKS(4)
HOOKS(8)
HOOKS(16)
HIDDEN void __tsan_read_range(void *address, size_t bytes) { ANNOUNCE(HOST_READS, address, bytes); }
HIDDEN void __tsan_write_range(void *address, size_t bytes) { ANNOUNCE(HOST_WRITES, address, bytes); }
HIDDEN void __tsan_init(void) {}

#define WATCH_COPY(name)                                                               \
    WATCH(void *, name, (void *to, const void *from, size_t bytes), (to, from, bytes), \
          (ANNOUNCE(HOST_READS, from, bytes), ANNOUNCE(HOST_WRITES, to, bytes)))
WATCH_COPY(memcpy)
WATCH_COPY(memmove)
WATCH(void *, memset, (void *to, int byte, size_t bytes), (to, byte, bytes), ANNOUNCE(HOST_WRITES, to, bytes))
WATCH(size_t, fread, (void *to, size_t size, size_t count, FILE *file), (to, size, count, file),
      ANNOUNCE(HOST_WRITES, to, size * count))
WATCH(size_t, fwrite, (const void *from, size_t size, size_t count, FILE *file), (from, size, count, file),
      ANNOUNCE(HOST_READS, from, size * count))
#endif

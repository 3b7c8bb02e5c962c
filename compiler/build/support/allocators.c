/* The linker sends the program's allocations here. The runtime gives an array pages of its own, so
 * that it can stay on the device, and learns its bounds. */
#include "support.h"

/* The least that the runtime wants. Knowing each small block makes `malloc` slower. */
#ifdef ALL_BLOCKS
#define SMALLEST 1
#else
#define SMALLEST 256
#endif

/* The C library's own routine then says why it fails. */
#define ALLOCATOR(name, parameters, arguments, bytes, alignment, is_zeroed)                  \
    WEAK void *__real_##name parameters;                                                     \
    HIDDEN void *__wrap_##name parameters                                                    \
    {                                                                                        \
        void *block = (bytes) >= SMALLEST ? hc_allocate(bytes, alignment, is_zeroed, 0) : 0; \
        return block ? block : __real_##name arguments;                                      \
    }

static size_t product(size_t count, size_t size)
{
    size_t bytes;
    return __builtin_mul_overflow(count, size, &bytes) ? 0 : bytes;
}

ALLOCATOR(malloc, (size_t bytes), (bytes), bytes, 1, 0)
ALLOCATOR(calloc, (size_t count, size_t size), (count, size), product(count, size), 1, 1)
ALLOCATOR(valloc, (size_t bytes), (bytes), bytes, 1 << 16, 0)
ALLOCATOR(memalign, (size_t alignment, size_t bytes), (alignment, bytes), bytes, alignment, 0)
ALLOCATOR(aligned_alloc, (size_t alignment, size_t bytes), (alignment, bytes), bytes, alignment, 0)
ALLOCATOR(_Znwm, (size_t bytes), (bytes), bytes, 1, 0)
ALLOCATOR(_Znam, (size_t bytes), (bytes), bytes, 1, 0)
ALLOCATOR(_ZnwmRKSt9nothrow_t, (size_t bytes, void *tag), (bytes, tag), bytes, 1, 0)
ALLOCATOR(_ZnamRKSt9nothrow_t, (size_t bytes, void *tag), (bytes, tag), bytes, 1, 0)
ALLOCATOR(_ZnwmSt11align_val_t, (size_t bytes, size_t alignment), (bytes, alignment), bytes, alignment, 0)
ALLOCATOR(_ZnamSt11align_val_t, (size_t bytes, size_t alignment), (bytes, alignment), bytes, alignment, 0)

WEAK int __real_posix_memalign(void **block, size_t alignment, size_t bytes);
HIDDEN int __wrap_posix_memalign(void **block, size_t alignment, size_t bytes)
{
    void *own = bytes >= SMALLEST && alignment >= sizeof own ? hc_allocate(bytes, alignment, 0, 0) : 0;
    return own ? (*block = own, 0) : __real_posix_memalign(block, alignment, bytes);
}

/* A block that grows step by step must not move each time, so it gets no pages of its own. */
WEAK void *__real_realloc(void *old, size_t bytes);
HIDDEN void *__wrap_realloc(void *old, size_t bytes)
{
    if (!old)
        return __wrap_malloc(bytes);
#ifdef CHECK
    ANNOUNCE(frees, old, 0);
#endif
    void *block = __real_realloc(old, bytes);
    if (bytes >= SMALLEST)
        hc_adopt(block, bytes);
    return block;
}

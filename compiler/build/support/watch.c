/* Tells the runtime what the host does with its memory, for `--check`. */
#include <malloc.h>
#include <stdio.h>

#include "support.h"

/* The linker sends the user's calls of the C library here. */
#define WATCH(result, name, parameters, arguments, deeds) \
    WEAK result __real_##name parameters;                 \
    HIDDEN result __wrap_##name parameters                \
    {                                                     \
        deeds;                                            \
        return __real_##name arguments;                   \
    }

WATCH(void, free, (void *block), (block), ANNOUNCE(frees, block, malloc_usable_size(block)))
WATCH(void, _ZdlPv, (void *block), (block), ANNOUNCE(frees, block, 1))
WATCH(void, _ZdaPv, (void *block), (block), ANNOUNCE(frees, block, 1))
WATCH(void, _ZdlPvm, (void *block, size_t bytes), (block, bytes), ANNOUNCE(frees, block, 1))
WATCH(void, _ZdaPvm, (void *block, size_t bytes), (block, bytes), ANNOUNCE(frees, block, 1))

/* Code that was built for checking calls these before each load and store: clang's under the first
 * names, and gfortran's under the second. */
#define HOOK(name, deed, bytes) \
    HIDDEN void name(void *address) { ANNOUNCE(deed, address, bytes); }
#define HOOKS(bytes)                                          \
    HOOK(__sanitizer_cov_load##bytes, reads, bytes)      \
    HOOK(__sanitizer_cov_store##bytes, writes, bytes)    \
    HOOK(__tsan_read##bytes, reads, bytes)               \
    HOOK(__tsan_write##bytes, writes, bytes)
HOOKS(1)
HOOKS(2)
HOOKS(4)
HOOKS(8)
HOOKS(16)
HIDDEN void __tsan_read_range(void *address, size_t bytes) { ANNOUNCE(reads, address, bytes); }
HIDDEN void __tsan_write_range(void *address, size_t bytes) { ANNOUNCE(writes, address, bytes); }
HIDDEN void __tsan_init(void) {}

#define WATCH_COPY(name)                                                               \
    WATCH(void *, name, (void *to, const void *from, size_t bytes), (to, from, bytes), \
          (ANNOUNCE(reads, from, bytes), ANNOUNCE(writes, to, bytes)))
WATCH_COPY(memcpy)
WATCH_COPY(memmove)
WATCH(void *, memset, (void *to, int byte, size_t bytes), (to, byte, bytes), ANNOUNCE(writes, to, bytes))
WATCH(size_t, fread, (void *to, size_t size, size_t count, FILE *file), (to, size, count, file),
      ANNOUNCE(writes, to, size * count))
WATCH(size_t, fwrite, (const void *from, size_t size, size_t count, FILE *file), (from, size, count, file),
      ANNOUNCE(reads, from, size * count))

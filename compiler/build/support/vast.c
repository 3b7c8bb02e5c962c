/* An array that only ever lives on the devices may be larger than rank 0's memory. The kernel
 * refuses such a block unless it is told that it need not set memory aside. */
#include <stddef.h>
#include <sys/mman.h>

#define HIDDEN __attribute__((visibility("hidden")))

void *__libc_malloc(size_t bytes);
void *__libc_calloc(size_t count, size_t size);

/* It gets the header that the C library gives a mapped block, so `free` and `realloc` take it. */
static void *__hc_vast(void *block, size_t bytes)
{
    enum { HEADER = 2 * sizeof(size_t), PAGES = 1 << 16, IS_MAPPED = 2 };
    if (block || bytes < (size_t)1 << 30 || bytes > (size_t)1 << 45)
        return block;
    bytes = (bytes + HEADER + PAGES) & -(size_t)PAGES;
    size_t *header = mmap(0, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (header == MAP_FAILED)
        return 0;
    header[1] = bytes | IS_MAPPED;
    return header + 2;
}

/* Under these names, and hidden, they serve the program's own calls alone. */
__attribute__((weak)) HIDDEN void *malloc(size_t bytes) { return __hc_vast(__libc_malloc(bytes), bytes); }

__attribute__((weak)) HIDDEN void *calloc(size_t count, size_t size)
{
    size_t bytes;
    return __builtin_mul_overflow(count, size, &bytes) ? 0 : __hc_vast(__libc_calloc(count, size), bytes);
}


/* What the routines of <openacc.h> and <omp.h> ask of the runtime. Those routines are weak, since
 * many programs bring their own for compilers that lack them. */
#define WEAK __attribute__((weak))

enum {
    COPY_IN, CREATE, COPY_OUT, DELETE, UPDATE_DEVICE, UPDATE_HOST, IS_PRESENT, DEVICE_ADDRESS,
    HOST_ADDRESS, ALLOCATE, FREE, MAP, UNMAP, COPY, MEMORY, NAME, KEEP_BLOCKS, RELEASE_BLOCKS,
};

void *hc_library(size_t request, const char *routine, const void *address, size_t bytes, const void *other);

#define ASK(request, address, bytes, other) hc_library(request, __func__, address, bytes, other)
#define YES ((void *)1)

/* `use_device`. What is not present keeps its host address. */
HIDDEN void *__hc_device(const void *host)
{
    void *device = ASK(DEVICE_ADDRESS, host, 0, 0);
    return device ? device : (void *)host;
}

/* A region takes a scalar from the host and gives it back there. One that a reference names may be
 * part of something on the device, so these keep the two alike. */
HIDDEN void __hc_pull(const void *scalar, size_t bytes) { ASK(UPDATE_HOST, scalar, bytes, YES); }
HIDDEN void __hc_push(const void *scalar, size_t bytes) { ASK(UPDATE_DEVICE, scalar, bytes, YES); }

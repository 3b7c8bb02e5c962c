/* CUDA Fortran's side of the runtime API, which counts in elements. */
#include "cuda.c"
#include "descriptors.h"

HIDDEN _Bool __hc_can_launch_words(uint64_t word) { return __hc_can_launch((int64_t *)hc_frame_words() + word); }

/* Of an integer, or of a `dim3`. */
HIDDEN int64_t __hc_extent(Any *size, int64_t axis)
{
    return size->type == TYPE_STRUCT ? ((int32_t *)size->base)[axis] : axis ? 1 : integer_of(size);
}

HIDDEN void __hc_copy(void *to, void *from, size_t bytes, size_t to_device)
{
    cudaMemcpy(to, from, bytes, to_device ? cudaMemcpyHostToDevice : cudaMemcpyDeviceToHost);
}

HIDDEN void *__hc_c_devloc(Any *variable) { return __hc_device(variable->base); }

DONE(__hc_cudaStreamSynchronize, void)
DONE(__hc_cudaStreamQuery, void)
DONE(__hc_cudaStreamDestroy, void)
DONE(__hc_cudaStreamWaitEvent, void)
DONE(__hc_cudaMemPrefetchAsync, void)
DONE(__hc_cudaforSetDefaultStream, void)

static size_t unit_of(const Any *any) { return is_c_ptr(any) ? 1 : any->element_bytes; }

/* A device array goes by its host address, so the front end says which of the two arguments are such. */
static char *end_of(const Any *any, const int *on_device, int which) { return side(address_of(any), on_device && *on_device & which); }

HIDDEN int __hc_cudaMemcpy(Any *to, Any *from, Any *count, void *kind, void *stream, int *on_device)
{
    return cudaMemcpy(end_of(to, on_device, 1), end_of(from, on_device, 2), integer_of(count) * unit_of(to), cudaMemcpyDefault);
}
HIDDEN __attribute__((alias("__hc_cudaMemcpy"))) int __hc_cudaMemcpyAsync();

HIDDEN int __hc_cudaMemcpy2D(Any *to, Any *to_pitch, Any *from, Any *from_pitch, Any *width, Any *height, void *kind,
                             int *on_device)
{
    size_t unit = unit_of(to);
    return cudaMemcpy2D(end_of(to, on_device, 1), integer_of(to_pitch) * unit, end_of(from, on_device, 2),
                        integer_of(from_pitch) * unit, integer_of(width) * unit, integer_of(height), cudaMemcpyDefault);
}

HIDDEN int __hc_cudaMemset(Any *memory, Any *value, Any *count)
{
    if (!is_c_ptr(memory) && value->element_bytes != memory->element_bytes)
        return fail_with(cudaErrorInvalidValue);
    return fill(address_of(memory), value->base, unit_of(memory), integer_of(count));
}
HIDDEN int __hc_cudaMemsetAsync(Any *memory, Any *value, Any *count) { return __hc_cudaMemset(memory, value, count); }

HIDDEN int hc_malloc_bytes(void **result, Any *bytes) { return cudaMalloc(result, integer_of(bytes)); }

#define ALLOCATABLE(type)                                                       \
    HIDDEN int hc_malloc_##type(Any *array, Any *count)                         \
    {                                                                           \
        size_t bytes = integer_of(count) * array->element_bytes;                \
        if (cudaMallocHost((void **)&array->base, bytes))                       \
            return cudaErrorMemoryAllocation;                                   \
        array->dims[0].lower = 1;                                               \
        array->dims[0].extent = integer_of(count);                              \
        array->dims[0].stride = array->element_bytes;                           \
        hc_enter("cudaMalloc", array->base, bytes, 0);                          \
        return hc_delete_when_freed(array->base), cudaSuccess;                  \
    }                                                                           \
    HIDDEN int hc_free_##type(Any *array) { return free(array->base), array->base = 0, cudaSuccess; }
ALLOCATABLE(i4)
ALLOCATABLE(i8)
ALLOCATABLE(r4)
ALLOCATABLE(r8)
ALLOCATABLE(c4)
ALLOCATABLE(c8)

HIDDEN int __hc_cudaGetDeviceProperties(cudaDeviceProp *properties, int device)
{
    cudaError_t error = cudaGetDeviceProperties(properties, device);
    if (!error)
        set_text(properties->name, sizeof properties->name, properties->name);
    return error;
}

HIDDEN void cudageterrorstring_(char *text, size_t room, int *error) { set_text(text, room, cudaGetErrorString(*error)); }

/* The CUDA runtime API. Work finishes in the order issued, and whatever the host can observe is
 * waited for where it is issued, so streams and synchronising need no action. */
#include "../../c/include/cuda_runtime_api.h"
#include "support.h"

enum { MAX_THREADS = 1024, MAX_THREADS_Z = 64, MAX_BLOCKS_Y = 65535, MAX_SHARED_BYTES = 48 << 10 };

static _Thread_local cudaError_t last_error;
static cudaError_t fail_with(cudaError_t error) { return last_error = error; }

cudaError_t cudaPeekAtLastError(void) { return last_error; }
cudaError_t cudaGetLastError(void)
{
    cudaError_t error = last_error;
    last_error = cudaSuccess;
    return error;
}

static const char *describe(cudaError_t error, int by_name)
{
#define KNOWN(name, text) \
    if (error == name)    \
        return by_name ? #name : text;
    KNOWN(cudaSuccess, "no error")
    KNOWN(cudaErrorInvalidValue, "invalid argument")
    KNOWN(cudaErrorMemoryAllocation, "out of memory")
    KNOWN(cudaErrorInvalidConfiguration, "invalid configuration argument")
    KNOWN(cudaErrorInvalidDevice, "invalid device ordinal")
    return "unrecognized error code";
}
const char *cudaGetErrorString(cudaError_t error) { return describe(error, 0); }
const char *cudaGetErrorName(cudaError_t error) { return describe(error, 1); }

/* Takes the blocks and then the threads along x, y and z. */
HIDDEN _Bool __hc_can_launch(const int64_t *sizes)
{
    _Bool fits = sizes[0] <= INT32_MAX && sizes[1] <= MAX_BLOCKS_Y && sizes[2] <= MAX_BLOCKS_Y;
    for (int axis = 0; axis < 6; axis++)
        fits &= sizes[axis] > 0 && (axis < 3 || sizes[axis] <= MAX_THREADS);
    fits = fits && sizes[5] <= MAX_THREADS_Z && sizes[3] * sizes[4] * sizes[5] <= MAX_THREADS;
    if (!fits)
        fail_with(cudaErrorInvalidConfiguration);
    return fits;
}

#define DONE(name, ...) \
    cudaError_t name(__VA_ARGS__) { return cudaSuccess; }
DONE(cudaDeviceSynchronize, void)
DONE(cudaThreadSynchronize, void)
DONE(cudaDeviceReset, void)
DONE(cudaProfilerStart, void)
DONE(cudaProfilerStop, void)
DONE(cudaDeviceSetCacheConfig, int preference)
DONE(cudaStreamDestroy, cudaStream_t stream)
DONE(cudaStreamSynchronize, cudaStream_t stream)
DONE(cudaStreamQuery, cudaStream_t stream)
DONE(cudaStreamWaitEvent, cudaStream_t stream, cudaEvent_t event, unsigned flags)
DONE(cudaEventSynchronize, cudaEvent_t event)
DONE(cudaEventQuery, cudaEvent_t event)
DONE(cudaHostRegister, void *memory, size_t bytes, unsigned flags)
DONE(cudaHostUnregister, void *memory)
DONE(cudaMemAdvise, const void *memory, size_t bytes, int advice, int device)
DONE(cudaMemPrefetchAsync, const void *memory, size_t bytes, int device, cudaStream_t stream)

cudaError_t cudaGetDeviceCount(int *count) { return *count = 1, cudaSuccess; }
cudaError_t cudaGetDevice(int *device) { return *device = 0, cudaSuccess; }
cudaError_t cudaSetDevice(int device) { return device ? fail_with(cudaErrorInvalidDevice) : cudaSuccess; }
cudaError_t cudaDriverGetVersion(int *version) { return *version = CUDART_VERSION, cudaSuccess; }
cudaError_t cudaRuntimeGetVersion(int *version) { return *version = CUDART_VERSION, cudaSuccess; }

cudaError_t cudaMemGetInfo(size_t *available, size_t *total)
{
    *available = hc_available_bytes();
    *total = hc_total_bytes();
    return cudaSuccess;
}

/* The name and the memory are the device's. The limits are those that a launch is held to, and
 * what only describes the hardware is 0, or 1 where programs divide by it. */
cudaError_t cudaGetDeviceProperties(cudaDeviceProp *properties, int device)
{
    if (device)
        return fail_with(cudaErrorInvalidDevice);
    *properties = (cudaDeviceProp){
        .totalGlobalMem = hc_total_bytes(),
        .sharedMemPerBlock = MAX_SHARED_BYTES,
        .sharedMemPerBlockOptin = MAX_SHARED_BYTES,
        .sharedMemPerMultiprocessor = MAX_SHARED_BYTES,
        .totalConstMem = 64 << 10,
        .major = 7,
        .multiProcessorCount = 1,
        .warpSize = 32,
        .regsPerBlock = 64 << 10,
        .maxThreadsPerBlock = MAX_THREADS,
        .maxThreadsPerMultiProcessor = MAX_THREADS,
        .maxBlocksPerMultiProcessor = 1,
        .maxThreadsDim = {MAX_THREADS, MAX_THREADS, MAX_THREADS_Z},
        .maxGridSize = {INT32_MAX, MAX_BLOCKS_Y, MAX_BLOCKS_Y},
        .regsPerMultiprocessor = 64 << 10,
        .memPitch = INT32_MAX,
        .textureAlignment = 1,
        .texturePitchAlignment = 1,
        .surfaceAlignment = 1,
        .hostRegisterSupported = 1,
        .managedMemory = 1,
        .unifiedAddressing = 1,
        .singleToDoublePrecisionPerfRatio = 1,
    };
    strncpy(properties->name, hc_device_name(), sizeof properties->name - 1);
    return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int *value, cudaDeviceAttr attribute, int device)
{
    cudaDeviceProp properties;
    if (cudaGetDeviceProperties(&properties, device))
        return cudaErrorInvalidDevice;
#define ANSWER(name, number, property) \
    if (attribute == number)           \
        return *value = properties.property, cudaSuccess;
    HALOCLINE_ATTRIBUTES(ANSWER)
    return fail_with(cudaErrorInvalidValue);
}

static cudaError_t give(void **result, void *memory, size_t bytes)
{
    *result = memory;
    return memory || !bytes ? cudaSuccess : fail_with(cudaErrorMemoryAllocation);
}

cudaError_t cudaMalloc(void **result, size_t bytes) { return give(result, hc_device_allocate(__func__, bytes), bytes); }
cudaError_t cudaMallocHost(void **result, size_t bytes) { return give(result, malloc(bytes), bytes); }
cudaError_t cudaHostAlloc(void **result, size_t bytes, unsigned flags) { return cudaMallocHost(result, bytes); }
cudaError_t cudaFreeHost(void *memory) { return free(memory), cudaSuccess; }

cudaError_t cudaMallocPitch(void **result, size_t *pitch, size_t width, size_t height)
{
    return cudaMalloc(result, (*pitch = width) * height);
}

/* Managed memory is a block of the host's, which stays on the device between launches. */
cudaError_t cudaMallocManaged(void **result, size_t bytes, unsigned flags)
{
    return give(result, hc_allocate(bytes ? bytes : 1, 256, 0, 1), bytes);
}

cudaError_t cudaFree(void *memory)
{
    if (hc_is_device(memory) || hc_to_device(__func__, memory) != memory)
        return hc_device_free(__func__, memory), cudaSuccess;
    return cudaFreeHost(memory);
}

cudaError_t cudaFreeAsync(void *memory, cudaStream_t stream) { return cudaFree(memory); }

static char *side(const void *address, int is_device)
{
    return is_device ? __hc_device(address) : (void *)address;
}

static cudaError_t copy(const char *routine, void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width,
                        size_t height, cudaMemcpyKind kind)
{
    if (width && height && (!to || !from))
        return fail_with(cudaErrorInvalidValue);
    int to_device = kind == cudaMemcpyHostToDevice || kind == cudaMemcpyDeviceToDevice;
    int from_device = kind == cudaMemcpyDeviceToHost || kind == cudaMemcpyDeviceToDevice;
    hc_copy_rows(routine, side(to, to_device), to_pitch, side(from, from_device), from_pitch, width, height);
    return cudaSuccess;
}

cudaError_t cudaMemcpy(void *to, const void *from, size_t bytes, cudaMemcpyKind kind)
{
    return copy(__func__, to, bytes, from, bytes, bytes, 1, kind);
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream)
{
    return cudaMemcpy(to, from, bytes, kind);
}

cudaError_t cudaMemcpy2D(void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width, size_t height,
                         cudaMemcpyKind kind)
{
    return copy(__func__, to, to_pitch, from, from_pitch, width, height, kind);
}

cudaError_t cudaMemcpy2DAsync(void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width, size_t height,
                              cudaMemcpyKind kind, cudaStream_t stream)
{
    return cudaMemcpy2D(to, to_pitch, from, from_pitch, width, height, kind);
}

static cudaError_t fill(void *memory, const void *value, size_t value_bytes, size_t count)
{
    if (count && !memory)
        return fail_with(cudaErrorInvalidValue);
    return hc_fill("cudaMemset", side(memory, 1), value, value_bytes, count), cudaSuccess;
}

cudaError_t cudaMemset(void *memory, int value, size_t bytes) { return fill(memory, &(char){value}, 1, bytes); }
cudaError_t cudaMemsetAsync(void *memory, int value, size_t bytes, cudaStream_t stream) { return cudaMemset(memory, value, bytes); }

cudaError_t cudaStreamCreate(cudaStream_t *stream)
{
    static uintptr_t count;
    return *stream = (cudaStream_t)++count, cudaSuccess;
}
cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned flags) { return cudaStreamCreate(stream); }

/* As on a device with no priorities, all are 0. */
cudaError_t cudaStreamCreateWithPriority(cudaStream_t *stream, unsigned flags, int priority) { return cudaStreamCreate(stream); }
cudaError_t cudaStreamGetPriority(cudaStream_t stream, int *priority) { return *priority = 0, cudaSuccess; }
cudaError_t cudaDeviceGetStreamPriorityRange(int *least, int *greatest)
{
    if (least)
        *least = 0;
    if (greatest)
        *greatest = 0;
    return cudaSuccess;
}

struct CUevent_st {
    double seconds;
    unsigned flags;
};

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags)
{
    if (give((void **)event, calloc(1, sizeof **event), 1))
        return cudaErrorMemoryAllocation;
    return (*event)->flags = flags, cudaSuccess;
}
cudaError_t cudaEventCreate(cudaEvent_t *event) { return cudaEventCreateWithFlags(event, cudaEventDefault); }
cudaError_t cudaEventDestroy(cudaEvent_t event) { return free(event), cudaSuccess; }

/* An event that can be timed is a clock read. */
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream)
{
    if (!(event->flags & cudaEventDisableTiming))
        event->seconds = omp_get_wtime();
    return cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float *milliseconds, cudaEvent_t start, cudaEvent_t end)
{
    if (!start->seconds || !end->seconds)
        return fail_with(cudaErrorInvalidValue);
    return *milliseconds = 1e3 * (end->seconds - start->seconds), cudaSuccess;
}

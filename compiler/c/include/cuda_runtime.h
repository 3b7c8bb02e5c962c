/* CUDA C. A `.cu` file has this without asking; see also src/cuda.rs. */
#ifndef HALOCLINE_CUDA_RUNTIME_H
#define HALOCLINE_CUDA_RUNTIME_H

#include <cuda_runtime_api.h>

#define __global__
#define __host__
#ifndef __CUDACC__
#define __device__
#endif

#ifdef __cplusplus
struct dim3 {
    unsigned x, y, z;
    constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};

/* Halocline picks the launch shape of most kernels itself, so any fair size will do. */
template <class F> cudaError_t cudaOccupancyMaxPotentialBlockSize(int *blocks, int *threads, F, size_t = 0, int most = 0)
{
    return *blocks = 1024, *threads = most > 0 && most < 256 ? most : 256, cudaSuccess;
}
template <class F> cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, F, int, size_t) { return *blocks = 1024, cudaSuccess; }
template <class F> cudaError_t cudaFuncSetCacheConfig(F, int) { return cudaSuccess; }
template <class F> cudaError_t cudaFuncSetAttribute(F, int, int) { return cudaSuccess; }

template <class T> cudaError_t cudaMalloc(T **result, size_t bytes) { return cudaMalloc((void **)result, bytes); }
template <class T> cudaError_t cudaMallocAsync(T **result, size_t bytes, cudaStream_t) { return cudaMalloc(result, bytes); }
template <class T> cudaError_t cudaMallocHost(T **result, size_t bytes) { return cudaMallocHost((void **)result, bytes); }
template <class T> cudaError_t cudaHostAlloc(T **result, size_t bytes, unsigned flags) { return cudaHostAlloc((void **)result, bytes, flags); }
template <class T> cudaError_t cudaMallocManaged(T **result, size_t bytes, unsigned flags = cudaMemAttachGlobal)
{
    return cudaMallocManaged((void **)result, bytes, flags);
}
template <class T> cudaError_t cudaMallocPitch(T **result, size_t *pitch, size_t width, size_t height)
{
    return cudaMallocPitch((void **)result, pitch, width, height);
}

/* A `__constant__` or `__device__` variable is the host's, and each launch takes what it holds. */
template <class T>
cudaError_t cudaMemcpyToSymbol(T &symbol, const void *from, size_t bytes, size_t offset = 0, cudaMemcpyKind = cudaMemcpyDefault)
{
    return cudaMemcpy((char *)&symbol + offset, from, bytes, cudaMemcpyDefault);
}
template <class T>
cudaError_t cudaMemcpyFromSymbol(void *to, T &symbol, size_t bytes, size_t offset = 0, cudaMemcpyKind = cudaMemcpyDefault)
{
    return cudaMemcpy(to, (const char *)&symbol + offset, bytes, cudaMemcpyDefault);
}
#endif

#ifdef __CUDACC__
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define __constant__
#define __managed__ __device__
#define __forceinline__ inline
#define __grid_constant__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))

static const int warpSize = 32;

/* The host's version of a kernel is never called, so these need no definition. */
#define HALOCLINE_BUILTIN(result, name, ...) extern "C" result __hc_grid_##name(__VA_ARGS__) __attribute__((weak));
#define HALOCLINE_INDEX(name) \
    HALOCLINE_BUILTIN(unsigned, Index_##name##_0) HALOCLINE_BUILTIN(unsigned, Index_##name##_1) HALOCLINE_BUILTIN(unsigned, Index_##name##_2)
HALOCLINE_INDEX(Thread)
HALOCLINE_INDEX(Block)
HALOCLINE_INDEX(BlockSize)
HALOCLINE_INDEX(GridSize)
HALOCLINE_BUILTIN(void, Grid, long, long, long, long, long, long, long)
HALOCLINE_BUILTIN(void, Shared, const volatile void *)
HALOCLINE_BUILTIN(void, SharedOfLaunch, const volatile void *)
HALOCLINE_BUILTIN(void, Barrier)
HALOCLINE_BUILTIN(void, Fence)
HALOCLINE_BUILTIN(unsigned, Ballot, bool)
HALOCLINE_BUILTIN(int, Count, bool)

extern "C" bool __hc_can_launch(const long *);

static inline void __syncthreads() { __hc_grid_Barrier(); }
static inline void __syncwarp(unsigned = ~0u) { __hc_grid_Barrier(); }
static inline void __threadfence() { __hc_grid_Fence(); }
static inline void __threadfence_block() { __hc_grid_Fence(); }
static inline void __threadfence_system() { __hc_grid_Fence(); }
static inline int __syncthreads_count(int truth) { return __hc_grid_Count(truth); }
static inline int __syncthreads_or(int truth) { return __hc_grid_Count(truth) != 0; }
static inline int __syncthreads_and(int truth) { return __hc_grid_Count(!truth) == 0; }
static inline unsigned __ballot_sync(unsigned mask, int truth) { return __hc_grid_Ballot(truth) & mask; }
static inline int __any_sync(unsigned mask, int truth) { return __ballot_sync(mask, truth) != 0; }
static inline int __all_sync(unsigned mask, int truth) { return __ballot_sync(mask, !truth) == 0; }

#define HALOCLINE_SHUFFLE(type, mark, name, builtin)                    \
    HALOCLINE_BUILTIN(type, Shuffle_##builtin##__##mark, type, int, int) \
    static inline type name(unsigned, type value, int lane, int width = 32) { return __hc_grid_Shuffle_##builtin##__##mark(value, lane, width); }
#define HALOCLINE_ATOMIC(type, mark, name, builtin)                    \
    HALOCLINE_BUILTIN(type, Atomic_##builtin##__##mark, type *, type) \
    static inline type name(type *cell, type value) { return __hc_grid_Atomic_##builtin##__##mark(cell, value); }
#define HALOCLINE_NUMBER(type, mark)                                  \
    HALOCLINE_SHUFFLE(type, mark, __shfl_sync, Lane)                  \
    HALOCLINE_SHUFFLE(type, mark, __shfl_up_sync, Up)                 \
    HALOCLINE_SHUFFLE(type, mark, __shfl_down_sync, Down)             \
    HALOCLINE_SHUFFLE(type, mark, __shfl_xor_sync, Xor)               \
    HALOCLINE_BUILTIN(type, Sum__##mark, type)                        \
    static inline type __hc_block_sum(type value) { return __hc_grid_Sum__##mark(value); } \
    HALOCLINE_ATOMIC(type, mark, atomicAdd, Some_Add)                 \
    HALOCLINE_ATOMIC(type, mark, atomicExch, None)
#define HALOCLINE_INTEGER(type, mark)                                                                  \
    HALOCLINE_NUMBER(type, mark)                                                                       \
    HALOCLINE_ATOMIC(type, mark, atomicMin, Some_Min)                                                  \
    HALOCLINE_ATOMIC(type, mark, atomicMax, Some_Max)                                                  \
    HALOCLINE_ATOMIC(type, mark, atomicAnd, Some_And)                                                  \
    HALOCLINE_ATOMIC(type, mark, atomicOr, Some_Or)                                                    \
    HALOCLINE_ATOMIC(type, mark, atomicXor, Some_Xor)                                                  \
    HALOCLINE_BUILTIN(type, CompareExchange__##mark, type *, type, type)                               \
    static inline type atomicCAS(type *cell, type expected, type value) { return __hc_grid_CompareExchange__##mark(cell, value, expected); } \
    static inline type atomicSub(type *cell, type value) { return atomicAdd(cell, -value); }           \
    static inline type min(type a, type b) { return b < a ? b : a; }                                   \
    static inline type max(type a, type b) { return a < b ? b : a; }
HALOCLINE_NUMBER(float, f)
HALOCLINE_NUMBER(double, d)
HALOCLINE_INTEGER(int, i)
HALOCLINE_INTEGER(unsigned, u)
HALOCLINE_INTEGER(long, l)
HALOCLINE_INTEGER(unsigned long, ul)
HALOCLINE_INTEGER(long long, ll)
HALOCLINE_INTEGER(unsigned long long, ull)

#define HALOCLINE_COUNTER(name, next)                                    \
    static inline unsigned name(unsigned *cell, unsigned most)           \
    {                                                                    \
        for (unsigned old = 0, found;; old = found)                      \
            if ((found = atomicCAS(cell, old, next)) == old)             \
                return old;                                              \
    }
HALOCLINE_COUNTER(atomicInc, old >= most ? 0 : old + 1)
HALOCLINE_COUNTER(atomicDec, old == 0 || old > most ? most : old - 1)

static inline unsigned min(unsigned a, int b) { return min(a, (unsigned)b); }
static inline unsigned min(int a, unsigned b) { return min((unsigned)a, b); }
static inline unsigned max(unsigned a, int b) { return max(a, (unsigned)b); }
static inline unsigned max(int a, unsigned b) { return max((unsigned)a, b); }
static inline float min(float a, float b) { return fminf(a, b); }
static inline float max(float a, float b) { return fmaxf(a, b); }
static inline double min(double a, double b) { return fmin(a, b); }
static inline double max(double a, double b) { return fmax(a, b); }
static inline double min(float a, double b) { return fmin((double)a, b); }
static inline double min(double a, float b) { return fmin(a, (double)b); }
static inline double max(float a, double b) { return fmax((double)a, b); }
static inline double max(double a, float b) { return fmax(a, (double)b); }
static inline float rsqrtf(float x) { return 1 / sqrtf(x); }
static inline double rsqrt(double x) { return 1 / sqrt(x); }
static inline float __fdividef(float a, float b) { return a / b; }
template <class T> static inline T __ldg(const T *cell) { return *cell; }

/* The fast forms are the accurate ones. */
#define __cosf cosf
#define __expf expf
#define __logf logf
#define __powf powf
#define __sinf sinf

#define HALOCLINE_CAST(name, to, from) \
    static inline to name(from value) { union { from given; to bits; } both = {value}; return both.bits; }
HALOCLINE_CAST(__float_as_int, int, float)
HALOCLINE_CAST(__float_as_uint, unsigned, float)
HALOCLINE_CAST(__int_as_float, float, int)
HALOCLINE_CAST(__uint_as_float, float, unsigned)
HALOCLINE_CAST(__double_as_longlong, long long, double)
HALOCLINE_CAST(__longlong_as_double, double, long long)

#define HALOCLINE_VECTORS(name, type)                                                              \
    struct name##2 { type x, y; };                                                                 \
    struct name##3 { type x, y, z; };                                                              \
    struct name##4 { type x, y, z, w; };                                                           \
    static inline name##2 make_##name##2(type x, type y) { return {x, y}; }                        \
    static inline name##3 make_##name##3(type x, type y, type z) { return {x, y, z}; }             \
    static inline name##4 make_##name##4(type x, type y, type z, type w) { return {x, y, z, w}; }
HALOCLINE_VECTORS(uchar, unsigned char)
HALOCLINE_VECTORS(int, int)
HALOCLINE_VECTORS(uint, unsigned)
HALOCLINE_VECTORS(float, float)
HALOCLINE_VECTORS(double, double)
#endif

#endif

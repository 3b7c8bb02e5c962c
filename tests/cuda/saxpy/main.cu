// The elements of CUDA C: memory, copies, launches, a device function, constants and errors.
#include <stdio.h>

__constant__ float shifts[3];
__device__ int visits = 5;

__device__ float shifted(float value, int index) { return value + shifts[index % 3]; }

template <class Real> __global__ void saxpy(int n, Real a, const Real *__restrict__ x, Real *y)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n)
        y[i] = a * x[i] + y[i];
}

__global__ void shift(float *y, int n)
{
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += blockDim.x * gridDim.x)
        y[i] = shifted(y[i], i), atomicAdd(&visits, 1);
}

int main()
{
    const int n = 10007;
    static float x[n], y[n];
    const float steps[3] = {0.5f, 0.25f, 0.125f};
    for (int i = 0; i < n; i++)
        x[i] = i % 101, y[i] = i % 7;

    float *x_d, *y_d, *managed;
    cudaMalloc(&x_d, sizeof x);
    cudaMalloc(&y_d, sizeof y);
    cudaMemcpy(x_d, x, sizeof x, cudaMemcpyHostToDevice);
    cudaMemcpy(y_d, y, sizeof y, cudaMemcpyHostToDevice);
    cudaMemcpyToSymbol(shifts, steps, sizeof steps);
    saxpy<float><<<(n + 255) / 256, 256>>>(n, 2.0f, x_d, y_d);
    shift<<<4, 64>>>(y_d,
                     n);
    cudaMemcpy(y, y_d, sizeof y, cudaMemcpyDeviceToHost);
    int wrong = 0;
    for (int i = 0; i < n; i++)
        wrong += y[i] != 2 * (i % 101) + i % 7 + steps[i % 3];
    printf("%d wrong, last %.3f: %s\n", wrong, y[n - 1], cudaGetErrorString(cudaGetLastError()));

    cudaMallocManaged(&managed, 100 * sizeof(float));
    for (int i = 0; i < 100; i++)
        managed[i] = i;
    shift<<<2, 32>>>(managed, 100);
    cudaDeviceSynchronize();
    cudaMemcpyFromSymbol(&wrong, visits, sizeof wrong);
    printf("managed %.3f %.3f after %d visits\n", managed[0], managed[98], wrong);

    shift<<<1, 2048>>>(y_d, n);
    printf("%s\n", cudaGetErrorName(cudaGetLastError()));
    return cudaFree(x_d) || cudaFree(y_d) || cudaFree(managed);
}

// The sum of bench/programs/pi.c by hand, with a plain tree sum in each block.
#include <chrono>
#include <cstdio>

constexpr long TERMS = 1000000000;
constexpr int THREADS = 256, BLOCKS = 4224, STEPS = 20;

__global__ void sum(double *total)
{
    __shared__ double parts[THREADS];
    double area = 0;
    for (long i = blockIdx.x * THREADS + threadIdx.x; i < TERMS; i += BLOCKS * THREADS) {
        double x = (i + 0.5) / TERMS;
        area += 4.0 / (1.0 + x * x);
    }
    parts[threadIdx.x] = area;
    for (int half = THREADS / 2; half > 0; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half)
            parts[threadIdx.x] += parts[threadIdx.x + half];
    }
    if (threadIdx.x == 0)
        atomicAdd(total, parts[0]);
}

int main()
{
    double *total, area = 0;
    cudaMalloc(&total, sizeof area);
    auto start = std::chrono::steady_clock::now();
    for (int step = -1; step < STEPS; step++) {
        if (step == 0)
            start = std::chrono::steady_clock::now();
        cudaMemset(total, 0, sizeof area);
        sum<<<BLOCKS, THREADS>>>(total);
        if (cudaMemcpy(&area, total, sizeof area, cudaMemcpyDeviceToHost) != cudaSuccess)
            return 1;
    }
    std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
    fprintf(stderr, "loop_seconds %.6f steps %d cells %ld\n", seconds.count(), STEPS, TERMS);
    printf("%.15f\n", area / TERMS);
}

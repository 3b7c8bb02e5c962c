// Threads that work together: barriers in loops, early returns, shuffles, votes and atomics.
#include <stdio.h>

enum { N = 1000, THREADS = 128, BLOCKS = (N + THREADS - 1) / THREADS, BINS = 8 };

__device__ int warp_total(int value)
{
    for (int distance = warpSize / 2; distance > 0; distance /= 2)
        value += __shfl_down_sync(~0u, value, distance);
    return value;
}

__global__ void add_up(const int *values, int *total)
{
    __shared__ int of_warp[THREADS / 32];
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    int sum = warp_total(i < N ? values[i] : 0);
    if (threadIdx.x % 32 == 0)
        of_warp[threadIdx.x / 32] = sum;
    __syncthreads();
    if (threadIdx.x < 32) {
        sum = warp_total(threadIdx.x < THREADS / 32 ? of_warp[threadIdx.x] : 0);
        if (threadIdx.x == 0)
            atomicAdd(total, sum);
    }
}

__global__ void scan(const int *values, int *sums)
{
    extern __shared__ int partial[];
    int own[2], i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= N)
        return;
    partial[threadIdx.x] = own[i % 2] = values[i];
    for (unsigned reach = 1; reach < blockDim.x; reach *= 2) {
        __syncthreads();
        int before = threadIdx.x >= reach ? partial[threadIdx.x - reach] : 0;
        __syncthreads();
        partial[threadIdx.x] += before;
    }
    sums[i] = partial[threadIdx.x] - own[i % 2];
}

__global__ void count(const int *values, int *bins)
{
    __shared__ int of_block[BINS];
    int i = blockIdx.x * blockDim.x + threadIdx.x, value = i < N ? values[i] : -1;
    if (threadIdx.x < BINS)
        of_block[threadIdx.x] = 0;
    int large = __syncthreads_count(value > 50);
    unsigned odd = __ballot_sync(~0u, value % 2 == 1);
    if (i < N)
        atomicAdd(&of_block[value % BINS], 1);
    __syncthreads();
    if (threadIdx.x < BINS)
        atomicAdd(&bins[threadIdx.x], of_block[threadIdx.x]);
    if (threadIdx.x == 0)
        atomicAdd(&bins[BINS], large);
    if (i == 40)
        atomicCAS(&bins[BINS + 1], 0, (int)odd);
    atomicMax(&bins[BINS + 2], value);
}

int main()
{
    int values[N], sums[N], bins[BINS + 3], wanted[BINS + 3] = {}, total = 0, wrong = 0, *values_d, *results_d;
    for (int i = 0; i < N; i++)
        total += values[i] = i * 37 % 101;
    cudaMalloc(&values_d, sizeof values);
    cudaMalloc(&results_d, sizeof sums);
    cudaMemcpy(values_d, values, sizeof values, cudaMemcpyHostToDevice);

    cudaMemset(results_d, 0, sizeof sums);
    add_up<<<BLOCKS, THREADS>>>(values_d, results_d);
    cudaMemcpy(sums, results_d, sizeof(int), cudaMemcpyDeviceToHost);
    printf("the total is off by %d\n", sums[0] - total);

    scan<<<BLOCKS, THREADS, THREADS * sizeof(int)>>>(values_d, results_d);
    cudaMemcpy(sums, results_d, sizeof sums, cudaMemcpyDeviceToHost);
    for (int i = 0; i < N; i++)
        wrong += sums[i] != (i % THREADS ? sums[i - 1] + values[i - 1] : 0);
    printf("%d wrong sums\n", wrong);

    cudaMemset(results_d, 0, sizeof bins);
    count<<<BLOCKS, THREADS>>>(values_d, results_d);
    cudaMemcpy(bins, results_d, sizeof bins, cudaMemcpyDeviceToHost);
    for (int i = 0; i < N; i++) {
        wanted[values[i] % BINS]++;
        wanted[BINS] += values[i] > 50;
        wanted[BINS + 1] |= (unsigned)(i / 32 == 1 && values[i] % 2) << i % 32;
        wanted[BINS + 2] = max(wanted[BINS + 2], values[i]);
    }
    printf("the counts %s\n", memcmp(bins, wanted, sizeof bins) ? "differ" : "agree");
}

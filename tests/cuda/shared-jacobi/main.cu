// Jacobi relaxation twice, straight from memory and through a shared tile, against the host's.
#include <stdio.h>
#include <utility>
#include <vector>

enum { NX = 150, NY = 90, STEPS = 40, TILE_X = 16, TILE_Y = 8 };

__global__ void relax(const double *old, double *next, int nx, int ny)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    int j = blockIdx.y * blockDim.y + threadIdx.y;
    if (i < 1 || i >= nx - 1 || j < 1 || j >= ny - 1)
        return;
    next[j * nx + i] = 0.25 * ((old[j * nx + i - 1] + old[j * nx + i + 1]) + (old[(j - 1) * nx + i] + old[(j + 1) * nx + i]));
}

__global__ void relax_tiles(const double *old, double *next, int nx, int ny)
{
    __shared__ double tile[TILE_Y + 2][TILE_X + 2];
    int left = blockIdx.x * TILE_X, top = blockIdx.y * TILE_Y;
    for (int t = threadIdx.y; t < TILE_Y + 2; t += blockDim.y)
        for (int s = threadIdx.x; s < TILE_X + 2; s += blockDim.x)
            if (left + s < nx && top + t < ny)
                tile[t][s] = old[(top + t) * nx + left + s];
    __syncthreads();
    int s = threadIdx.x + 1, t = threadIdx.y + 1;
    if (left + s < nx - 1 && top + t < ny - 1)
        next[(top + t) * nx + left + s] = 0.25 * ((tile[t][s - 1] + tile[t][s + 1]) + (tile[t - 1][s] + tile[t + 1][s]));
}

static std::vector<double> on_device(std::vector<double> grid, bool uses_tiles)
{
    size_t bytes = grid.size() * sizeof(double);
    double *old, *next;
    cudaMalloc(&old, bytes);
    cudaMalloc(&next, bytes);
    cudaMemcpy(old, grid.data(), bytes, cudaMemcpyHostToDevice);
    cudaMemcpy(next, old, bytes, cudaMemcpyDeviceToDevice);
    dim3 blockDim(TILE_X, TILE_Y), gridDim((NX + blockDim.x - 1) / blockDim.x, (NY + blockDim.y - 1) / blockDim.y);
    for (int step = 0; step < STEPS; step++) {
        if (uses_tiles)
            relax_tiles<<<gridDim, blockDim>>>(old, next, NX, NY);
        else
            relax<<<gridDim, blockDim>>>(old, next, NX, NY);
        std::swap(old, next);
    }
    cudaMemcpy(grid.data(), old, bytes, cudaMemcpyDeviceToHost);
    cudaFree(old);
    cudaFree(next);
    return grid;
}

int main()
{
    std::vector<double> start(NX * NY);
    for (int cell = 0; cell < NX * NY; cell++)
        start[cell] = cell * 37 % 101 / 101.0;
    std::vector<double> old = start, next = start;
    for (int step = 0; step < STEPS; step++, old.swap(next))
        for (int j = 1; j < NY - 1; j++)
            for (int i = j * NX + 1; i < (j + 1) * NX - 1; i++)
                next[i] = 0.25 * ((old[i - 1] + old[i + 1]) + (old[i - NX] + old[i + NX]));
    printf("plain %s\n", on_device(start, false) == old ? "agrees" : "differs");
    printf("tiles %s\n", on_device(start, true) == old ? "agree" : "differ");
}

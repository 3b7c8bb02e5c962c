__global__ void scale(double *values, int n, double factor)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n)
        values[i] *= factor;
}

extern "C" void scale_on_device(double *values, int n, double factor) { scale<<<(n + 63) / 64, 64>>>(values, n, factor); }

void relax(double *u, int first, int count)
{
    for (int step = 0; step < 5; step++) {
#pragma acc parallel loop copy(u[first:count])
        for (int i = first; i < first + count; i++)
            u[i] += 2;
    }
}

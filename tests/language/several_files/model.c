#include <sys/time.h>

#include "model.h"

/* `error`, `index` and `times` are also names in the C library. */
double dt = 0.5, table[N], *field, error = 3, times = 2;
struct constants constants = {9.75, 2};
int last_cell;

static double bias;
static double declared[4];
#pragma acc declare create(declared, bias)

static double helper(int i) { return bias + table[N - 1 - i] + declared[i % 4]; }

double force(int i) { return twice(helper(i)) * dt + field[i] * constants.gravity + error; }

void set_up(void)
{
    bias = 0.125;
    field = noisy(N, 1);
    for (int i = 0; i < N; i++)
        table[i] = declared[i % 4] = noise(i);
#pragma acc update device(declared, bias)
}

void relax(double *to, const double *from, int n)
{
#pragma acc parallel loop copyin(from[0:n]) copy(to[0:n])
    for (last_cell = 1; last_cell < n - 1; last_cell++)
        to[last_cell] = 0.5 * (from[last_cell - 1] + from[last_cell + 1]);
}

double now(void)
{
    struct timeval time;
    gettimeofday(&time, NULL);
    return time.tv_sec;
}

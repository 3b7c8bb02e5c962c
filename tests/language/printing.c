/* What regions print comes in the serial order. */
#include <assert.h>
#include "check.h"

static void complain(int j, float value) { printf("  row %d has %8.3f\n", j, value); }

int main(void)
{
    double *a = noisy(40 * 30, 1);
    printf("before\n");
#pragma acc parallel copy(a[0:40 * 30])
    {
        puts("start: 100%");
#pragma acc loop
        for (int j = 0; j < 40; j++) {
            if (j % 16 == 0)
                printf("%-6s|%3d|%lu|%c|%%|\x41\101\t%*d\n", "row", -j, (size_t)j << 40, 'a' + j % 26, 4, j);
#pragma acc loop
            for (int i = 0; i < 30; i++) {
                assert(a[j * 30 + i] >= 0);
                if (a[j * 30 + i] > 0.99)
                    complain(j, a[j * 30 + i]);
                a[j * 30 + i] *= 2;
            }
        }
        for (double x = a[0] + 3; x > 1; x /= 2)
            printf("%.17g" "\n", x);
        putchar('\n');
    }
    show_bytes("after", a, 40 * 30 * sizeof *a);
    return 0;
}

/* Fields whose cells say where they are and how many steps have passed. A step adds 0.25 to each
 * inner cell of `u`, since the mean of a ramp's neighbours is the cell itself. */
#include <stdio.h>
#include <stdlib.h>

static double u[600][1200], ramp[600][1200], cube[6][40][50], line[12];

int main(int argc, char **argv)
{
    int steps = argc > 1 ? atoi(argv[1]) : 1;
#pragma acc data copyout(u, cube, line) create(ramp)
    {
#pragma acc parallel loop collapse(3)
        for (int k = 0; k < 6; k++)
            for (int j = 0; j < 40; j++)
                for (int i = 0; i < 50; i++)
                    cube[k][j][i] = 10000 * k + 100 * j + i;
#pragma acc parallel loop
        for (int i = 0; i < 12; i++)
            line[i] = i;
        for (int step = 1; step <= steps; step++) {
#pragma acc parallel loop collapse(2)
            for (int j = 0; j < 600; j++)
                for (int i = 0; i < 1200; i++)
                    u[j][i] = ramp[j][i] = 10000 * j + i;
#pragma acc parallel loop collapse(2)
            for (int j = 1; j < 599; j++)
                for (int i = 0; i < 1200; i++)
                    u[j][i] = (ramp[j - 1][i] + ramp[j + 1][i]) / 2 + 0.25 * step;
#pragma acc update self(u)
        }
    }
    puts("done");
}

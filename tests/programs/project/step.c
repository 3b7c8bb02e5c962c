#include "rod.h"

void step(double *to, const double *from, int cells)
{
#pragma acc parallel loop present(to[0:cells], from[0:cells])
    for (int i = 1; i < cells - 1; i++)
        to[i] = from[i] + flux(from[i], from[i + 1]) - flux(from[i - 1], from[i]);
}

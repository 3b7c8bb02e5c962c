/* For a program that is linked with clang's OpenMP library. */
#include "support.h"

void kmp_set_blocktime(int milliseconds);

__attribute__((constructor)) static void prepare_threads(void)
{
    /* By default, idle threads spin for 200 ms on the cores that the ranks need. */
    if (!getenv("OMP_WAIT_POLICY") && !getenv("KMP_BLOCKTIME"))
        kmp_set_blocktime(1);
}

/* PGI's older name for <openacc.h>. */
#include <openacc.h>

/* What all the support code shares. Each C file here becomes an object that a host program may be linked with. */
#pragma once
#include <stdlib.h>
#include <string.h>

#include "abi.h"

#define HIDDEN __attribute__((visibility("hidden")))
/* Many programs bring their own library routines, for compilers that lack them. */
#define WEAK __attribute__((weak))

HIDDEN void __hc_start(void);
HIDDEN void *__hc_device(const void *host);
double omp_get_wtime(void);

/* For `--check`. */
#define ANNOUNCE(deed, address, bytes) hc_host_##deed(address, bytes, __builtin_return_address(0))

/* A clock read first finishes all the work that the program has issued. The linker sends the
 * user's calls here. The library of a clock that the program does not read may be absent. */
#define CLOCK(result, name, parameters, arguments) \
    WEAK result __real_##name parameters;          \
    HIDDEN result __wrap_##name parameters         \
    {                                              \
        hc_finish();                               \
        return __real_##name arguments;            \
    }


/* The routines of <openacc.h> and <omp.h>. They are weak, since many programs bring their own for
 * compilers that lack them. */
#include <unistd.h>

#define WEAK __attribute__((weak))

enum { DEVICE_NONE = 0, DEVICE_HOST = 2, DEVICE_NVIDIA = 4, DEVICE_RADEON = 5, ASYNC_NOVAL = -1 };

/* The command line picks the devices, and the program sees them as one. */
WEAK void acc_init(int type) {}
WEAK void acc_shutdown(int type) { hc_finish(); }
WEAK int acc_get_num_devices(int type) { return type != DEVICE_NONE && type != DEVICE_RADEON; }
WEAK void acc_set_device_type(int type) {}
WEAK int acc_get_device_type(void) { return DEVICE_NVIDIA; }
WEAK void acc_set_device_num(int number, int type) {}
WEAK int acc_get_device_num(int type) { return 0; }
WEAK int acc_on_device(int type) { return type == DEVICE_HOST; }

/* Work finishes in the order issued, so all queues are one. */
static _Thread_local int default_queue = ASYNC_NOVAL;
WEAK int acc_get_default_async(void) { return default_queue; }
WEAK void acc_set_default_async(int queue) { default_queue = queue; }
WEAK int acc_async_test(int queue) { return hc_finish(), 1; }
WEAK int acc_async_test_all(void) { return hc_finish(), 1; }
WEAK void acc_wait(int queue) { hc_finish(); }
WEAK void acc_wait_all(void) { hc_finish(); }
WEAK void acc_wait_async(int queue, int waiting) {}
WEAK void acc_wait_all_async(int waiting) {}
WEAK void acc_async_wait(int queue) { hc_finish(); }
WEAK void acc_async_wait_all(void) { hc_finish(); }

WEAK double omp_get_wtick(void) { return 1e-9; }
WEAK void omp_set_num_threads(int count) {}
WEAK void omp_set_dynamic(int allowed) {}
WEAK int omp_get_num_threads(void) { return 1; }
WEAK int omp_get_max_threads(void) { return 1; }
WEAK int omp_get_thread_num(void) { return 0; }
WEAK int omp_get_num_procs(void) { return sysconf(_SC_NPROCESSORS_ONLN); }
WEAK int omp_in_parallel(void) { return 0; }

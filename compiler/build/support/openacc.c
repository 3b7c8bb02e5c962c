/* The routines of <openacc.h>. */
#include "support.h"

enum { DEVICE_NONE = 0, DEVICE_HOST = 2, DEVICE_NVIDIA = 4, DEVICE_RADEON = 5 };
enum {  ASYNC_SYNC = -2, ASYNC_DEFAULT = -3 };
enum { TOTAL_MEMORY = 1, FREE_MEMORY, DEVICE_NAME = 0x10001, DEVICE_VENDOR, DEVICE_DRIVER };

/* The command line picks the devices, and the program sees them as one. */
WEAK void acc_init(int type) {}
WEAK void acc_shutdown(int type) { hc_finish(); }
WEAK void acc_init_device(int number, int type) {}
WEAK void acc_shutdown_device(int number, int type) { hc_finish(); }
WEAK int acc_get_num_devices(int type) { return type != DEVICE_NONE && type != DEVICE_RADEON; }
WEAK void acc_set_device_type(int type) {}
WEAK int acc_get_device_type(void) { return DEVICE_NVIDIA; }
static _Thread_local int chosen_number;
WEAK void acc_set_device_num(int number, int type) { chosen_number = number < 0 ? 0 : number; }
WEAK int acc_get_device_num(int type) { return chosen_number; }
WEAK int acc_on_device(int type) { return type == DEVICE_HOST; }

/* Work finishes in the order issued, so all queues are one. */
static _Thread_local int default_queue;
HIDDEN int __hc_acc_queue(void) { return default_queue; }
WEAK int acc_get_default_async(void) { return default_queue; }
HIDDEN void __hc_acc_set_queue(int queue) { default_queue = queue == ASYNC_DEFAULT ? 0 : queue; }
WEAK void acc_set_default_async(int queue) { __hc_acc_set_queue(queue); }
WEAK int acc_async_test(int queue) { return hc_finish(), 1; }
WEAK int acc_async_test_all(void) { return hc_finish(), 1; }
WEAK void acc_wait(int queue) { hc_finish(); }
WEAK void acc_wait_all(void) { hc_finish(); }
WEAK void acc_wait_async(int queue, int waiting) {}
WEAK void acc_wait_all_async(int waiting) {}
WEAK void acc_async_wait(int queue) { hc_finish(); }
WEAK void acc_async_wait_all(void) { hc_finish(); }
WEAK int acc_async_test_device(int queue, int number) { return hc_finish(), 1; }
WEAK int acc_async_test_all_device(int number) { return hc_finish(), 1; }
WEAK void acc_wait_device(int queue, int number) { hc_finish(); }
WEAK void acc_wait_all_device(int number) { hc_finish(); }
WEAK void acc_wait_device_async(int queue, int waiting, int number) {}
WEAK void acc_wait_all_device_async(int waiting, int number) {}

/* The default stream stands for each queue, since all streams are one too. */
WEAK void *acc_get_cuda_stream(int queue) { return 0; }
WEAK int acc_set_cuda_stream(int queue, void *stream) { return 0; }

WEAK int acc_wait_any(int count, int *queues)
{
    hc_finish();
    for (int index = 0; index < count; index++)
        if (queues[index] != ASYNC_SYNC)
            return index;
    return -1;
}

WEAK size_t acc_get_property(int number, int type, int property)
{
    if (property != TOTAL_MEMORY && property != FREE_MEMORY)
        return 0;
    return property == FREE_MEMORY ? hc_available_bytes() : hc_total_bytes();
}

WEAK size_t acc_get_memory(void) { return acc_get_property(0, 0, TOTAL_MEMORY); }
WEAK size_t acc_get_free_memory(void) { return acc_get_property(0, 0, FREE_MEMORY); }

WEAK const char *acc_get_property_string(int number, int type, int property)
{
    if (property == DEVICE_NAME)
        return hc_device_name();
    return property == DEVICE_VENDOR || property == DEVICE_DRIVER ? "Halocline" : 0;
}

WEAK void *acc_malloc(size_t bytes) { return hc_device_allocate(__func__, bytes); }
WEAK void acc_free(void *device) { hc_device_free(__func__, device); }
WEAK void acc_map_data(void *host, void *device, size_t bytes) { hc_map(__func__, host, device, bytes); }
WEAK void acc_unmap_data(void *host) { hc_unmap(__func__, host); }
WEAK void *acc_deviceptr(void *host) { return hc_to_device(__func__, host); }
WEAK void *acc_hostptr(void *device) { return hc_to_host(__func__, device); }
WEAK int acc_is_present(void *host, size_t bytes) { return hc_is_present(__func__, host, bytes); }

#define ENTER(name, copies)                                                                      \
    WEAK void *name(void *host, size_t bytes) { return hc_enter(__func__, host, bytes, copies); } \
    WEAK void name##_async(void *host, size_t bytes, int queue) { hc_enter(__func__, host, bytes, copies); }
ENTER(acc_copyin, 1)
ENTER(acc_pcopyin, 1)
ENTER(acc_present_or_copyin, 1)
ENTER(acc_create, 0)
ENTER(acc_pcreate, 0)
ENTER(acc_present_or_create, 0)

#define MOVE(name, call)                             \
    WEAK void name(void *host, size_t bytes) { call; } \
    WEAK void name##_async(void *host, size_t bytes, int queue) { call; }
MOVE(acc_copyout, hc_exit(__func__, host, bytes, 1, 0))
MOVE(acc_copyout_finalize, hc_exit(__func__, host, bytes, 1, 1))
MOVE(acc_delete, hc_exit(__func__, host, bytes, 0, 0))
MOVE(acc_delete_finalize, hc_exit(__func__, host, bytes, 0, 1))
MOVE(acc_update_device, hc_update_device(__func__, host, bytes))
MOVE(acc_update_self, hc_update_host(__func__, host, bytes))

#define MEMCPY(name)                                                            \
    WEAK void name(void *to, void *from, size_t bytes) { hc_copy(__func__, to, from, bytes); } \
    WEAK void name##_async(void *to, void *from, size_t bytes, int queue) { hc_copy(__func__, to, from, bytes); }
MEMCPY(acc_memcpy_to_device)
MEMCPY(acc_memcpy_from_device)
MEMCPY(acc_memcpy_device)

WEAK void acc_memcpy_d2d(void *to, void *from, size_t bytes, int to_number, int from_number)
{
    hc_copy(__func__, __hc_device(to), __hc_device(from), bytes);
}

WEAK void acc_memcpy_d2d_async(void *to, void *from, size_t bytes, int to_number, int from_number, int queue)
{
    acc_memcpy_d2d(to, from, bytes, to_number, from_number);
}

/* A launch translates each pointer that it uses, so there is nothing to attach. */
#define ATTACH(name)                  \
    WEAK void name(void **pointer) {} \
    WEAK void name##_async(void **pointer, int queue) {}
ATTACH(acc_attach)
ATTACH(acc_detach)
ATTACH(acc_detach_finalize)


/* The routines of <openacc.h>. */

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
    return (size_t)ASK(MEMORY, 0, 0, property == FREE_MEMORY ? YES : 0);
}

WEAK size_t acc_get_memory(void) { return acc_get_property(0, 0, TOTAL_MEMORY); }
WEAK size_t acc_get_free_memory(void) { return acc_get_property(0, 0, FREE_MEMORY); }

WEAK const char *acc_get_property_string(int number, int type, int property)
{
    if (property == DEVICE_NAME)
        return ASK(NAME, 0, 0, 0);
    return property == DEVICE_VENDOR || property == DEVICE_DRIVER ? "Halocline" : 0;
}

WEAK void *acc_malloc(size_t bytes) { return ASK(ALLOCATE, 0, bytes, 0); }
WEAK void acc_free(void *device) { ASK(FREE, device, 0, 0); }
WEAK void acc_map_data(void *host, void *device, size_t bytes) { ASK(MAP, host, bytes, device); }
WEAK void acc_unmap_data(void *host) { ASK(UNMAP, host, 0, 0); }
WEAK void *acc_deviceptr(void *host) { return ASK(DEVICE_ADDRESS, host, 0, 0); }
WEAK void *acc_hostptr(void *device) { return ASK(HOST_ADDRESS, device, 0, 0); }
WEAK int acc_is_present(void *host, size_t bytes) { return ASK(IS_PRESENT, host, bytes, 0) != 0; }

#define ENTER(name, request)                                                          \
    WEAK void *name(void *host, size_t bytes) { return ASK(request, host, bytes, 0); } \
    WEAK void name##_async(void *host, size_t bytes, int queue) { ASK(request, host, bytes, 0); }
ENTER(acc_copyin, COPY_IN)
ENTER(acc_pcopyin, COPY_IN)
ENTER(acc_present_or_copyin, COPY_IN)
ENTER(acc_create, CREATE)
ENTER(acc_pcreate, CREATE)
ENTER(acc_present_or_create, CREATE)

#define MOVE(name, request, finalize)                                                \
    WEAK void name(void *host, size_t bytes) { ASK(request, host, bytes, finalize); } \
    WEAK void name##_async(void *host, size_t bytes, int queue) { ASK(request, host, bytes, finalize); }
MOVE(acc_copyout, COPY_OUT, 0)
MOVE(acc_copyout_finalize, COPY_OUT, YES)
MOVE(acc_delete, DELETE, 0)
MOVE(acc_delete_finalize, DELETE, YES)
MOVE(acc_update_device, UPDATE_DEVICE, 0)
MOVE(acc_update_self, UPDATE_HOST, 0)

#define MEMCPY(name)                                                            \
    WEAK void name(void *to, void *from, size_t bytes) { ASK(COPY, to, bytes, from); } \
    WEAK void name##_async(void *to, void *from, size_t bytes, int queue) { ASK(COPY, to, bytes, from); }
MEMCPY(acc_memcpy_to_device)
MEMCPY(acc_memcpy_from_device)
MEMCPY(acc_memcpy_device)

WEAK void acc_memcpy_d2d(void *to, void *from, size_t bytes, int to_number, int from_number)
{
    ASK(COPY, __hc_device(to), bytes, __hc_device(from));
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

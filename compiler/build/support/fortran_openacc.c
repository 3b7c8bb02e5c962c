/* The routines of Fortran's `openacc` module that take a variable, of any type and rank. */
#include "descriptors.h"
#include "openacc.c"

/* The length given, or else from the first element to the end of the last. */
static size_t bytes_of(const Any *any, const Any *length)
{
    size_t bytes = any->element_bytes;
    if (length)
        return integer_of(length);
    for (int axis = 0; axis < any->rank; axis++) {
        if (any->dims[axis].extent <= 0)
            return 0;
        bytes += (any->dims[axis].extent - 1) * any->dims[axis].stride;
    }
    return bytes;
}

#define ON_DATA(name) \
    HIDDEN void __hc_acc_##name(Any *data, Any *length) { acc_##name(data->base, bytes_of(data, length)); }
#define ON_DATA_ASYNC(name)                                                  \
    ON_DATA(name)                                                            \
    HIDDEN void __hc_acc_##name##_async(Any *data, Any *second, Any *third) \
    {                                                                        \
        __hc_acc_##name(data, third ? second : 0);                           \
    }
ON_DATA(pcopyin)
ON_DATA(present_or_copyin)
ON_DATA(pcreate)
ON_DATA(present_or_create)
ON_DATA_ASYNC(copyin)
ON_DATA_ASYNC(create)
ON_DATA_ASYNC(copyout)
ON_DATA_ASYNC(copyout_finalize)
ON_DATA_ASYNC(delete)
ON_DATA_ASYNC(delete_finalize)
ON_DATA_ASYNC(update_device)
ON_DATA_ASYNC(update_self)

#define ON_POINTER(name)                    \
    HIDDEN void __hc_acc_##name(Any *pointer) {} \
    HIDDEN void __hc_acc_##name##_async(Any *pointer) {}
ON_POINTER(attach)
ON_POINTER(detach)
ON_POINTER(detach_finalize)

/* A variable that stands for the device's side means its copy there. */
#define ON_BYTES(name, to_side, from_side)                                              \
    HIDDEN void __hc_acc_##name(Any *to, Any *from, Any *bytes)                         \
    {                                                                                   \
        acc_memcpy_device(to_side(address_of(to)), from_side(address_of(from)), integer_of(bytes)); \
    }
ON_BYTES(memcpy_to_device, __hc_device, )
ON_BYTES(memcpy_to_device_async, __hc_device, )
ON_BYTES(memcpy_from_device, , __hc_device)
ON_BYTES(memcpy_from_device_async, , __hc_device)
ON_BYTES(memcpy_device, __hc_device, __hc_device)
ON_BYTES(memcpy_device_async, __hc_device, __hc_device)
ON_BYTES(memcpy_d2d, __hc_device, __hc_device)

HIDDEN int __hc_acc_is_present(Any *data, Any *length) { return acc_is_present(data->base, bytes_of(data, length)); }
HIDDEN void __hc_acc_map_data(Any *host, Any *device, Any *bytes) { acc_map_data(address_of(host), address_of(device), integer_of(bytes)); }
HIDDEN void __hc_acc_unmap_data(Any *host) { acc_unmap_data(address_of(host)); }
HIDDEN void *__hc_acc_deviceptr(Any *host) { return acc_deviceptr(address_of(host)); }
HIDDEN void *__hc_acc_hostptr(Any *device) { return acc_hostptr(address_of(device)); }
HIDDEN void *__hc_acc_malloc(Any *bytes) { return acc_malloc(integer_of(bytes)); }
HIDDEN void __hc_acc_free(Any *device) { acc_free(address_of(device)); }

HIDDEN void __hc_acc_get_property_string(int number, int type, int property, Any *text)
{
    set_text(text->base, text->element_bytes, acc_get_property_string(number, type, property));
}

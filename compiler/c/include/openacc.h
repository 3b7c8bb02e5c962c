/* The part of the OpenACC runtime library that Halocline has. A program sees one device, however
 * many it runs on. */
#ifndef HALOCLINE_OPENACC_H
#define HALOCLINE_OPENACC_H

#include <stddef.h>

typedef enum acc_device_t {
    acc_device_none = 0,
    acc_device_default = 1,
    acc_device_host = 2,
    acc_device_not_host = 3,
    acc_device_nvidia = 4,
    acc_device_radeon = 5,
    acc_device_current = 6
} acc_device_t;

enum { acc_async_noval = -1, acc_async_sync = -2, acc_async_default = -3 };

void acc_init(acc_device_t);
void acc_shutdown(acc_device_t);
int acc_get_num_devices(acc_device_t);
void acc_set_device_type(acc_device_t);
acc_device_t acc_get_device_type(void);
void acc_set_device_num(int, acc_device_t);
int acc_get_device_num(acc_device_t);
int acc_on_device(acc_device_t);

int acc_get_default_async(void);
void acc_set_default_async(int);
int acc_async_test(int);
int acc_async_test_all(void);
void acc_wait(int);
void acc_wait_all(void);
void acc_wait_async(int, int);
void acc_wait_all_async(int);
void acc_async_wait(int);
void acc_async_wait_all(void);

#endif

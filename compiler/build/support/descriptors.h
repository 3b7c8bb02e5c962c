/* How the support code takes the arguments of Fortran. */
#include "support.h"

/* An argument of any type and rank, as ISO_Fortran_binding.h describes it. */
typedef struct {
    char *base;
    size_t element_bytes;
    int version;
    int8_t rank, attribute;
    int16_t type;
    struct { intptr_t lower, extent, stride; } dims[];
} Any;

enum { TYPE_STRUCT = 6, TYPE_C_PTR = 7 };

static inline int64_t integer_of(const Any *any)
{
    return any->element_bytes == 8 ? *(int64_t *)any->base : *(int32_t *)any->base;
}

static inline int is_c_ptr(const Any *any) { return any->type == TYPE_C_PTR; }

/* Where it is, or for a `c_ptr` where it points. */
static inline char *address_of(const Any *any) { return is_c_ptr(any) ? *(char **)any->base : any->base; }

static inline void set_text(char *text, size_t room, const char *value)
{
    size_t length = value ? strnlen(value, room) : 0;
    memmove(text, value, length);
    memset(text + length, ' ', room - length);
}

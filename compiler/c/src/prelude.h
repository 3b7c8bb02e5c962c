/* Stands before every host file, which is already preprocessed: no directive may appear here. */
union __hc_word { unsigned long __u; double __d; float __f; };
void hc_construct(unsigned long, union __hc_word *);
void __hc_start(void);

/* Ends a data region. Word 0 holds the key of its exit, or 0 if it was never entered. */
static __inline__ void __hc_leave(void *__hc_region)
{
    union __hc_word *__hc_w = __hc_region;
    if (__hc_w->__u)
        hc_construct(__hc_w->__u, __hc_w + 1);
}

/* These keep arrays on the device across a host loop. */
int __hc_keep(int);
void __hc_restore(int *);
void __hc_hold(unsigned long, unsigned long, int, const unsigned long *, int);
void __hc_release_parts(void);
void __hc_touch(const volatile void *, unsigned long);

/* Ends the life of a variable, given as its address and size. */
static __inline__ void __hc_forget(void *__hc_variable)
{
    unsigned long *__hc_w = __hc_variable;
    __hc_touch((void *)__hc_w[0], __hc_w[1]);
}

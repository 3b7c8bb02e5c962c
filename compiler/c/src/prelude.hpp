/* Follows prelude.h in C++. These announce that the host is about to use an object. */
template <class __hc_T> static inline __hc_T *__hc_use_at(__hc_T *__hc_object)
{
    __hc_touch(__hc_object, sizeof *__hc_object);
    return __hc_object;
}
template <class __hc_T> static inline __hc_T &&__hc_use(__hc_T &&__hc_object)
{
    return static_cast<__hc_T &&>(*__hc_use_at(__builtin_addressof(__hc_object)));
}

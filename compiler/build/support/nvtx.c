/* NVTX. A range is the host's time, and does not wait for the device. */
#include "../../c/include/nvToolsExt.h"
#include "support.h"

enum { NVTX_DEEPEST = 64 };
static _Thread_local uint64_t pushed_ranges[NVTX_DEEPEST];
static _Thread_local int pushed_depth;

static const char *message_of(const nvtxEventAttributes_t *event)
{
    return event && event->messageType == NVTX_MESSAGE_TYPE_ASCII ? event->message.ascii : 0;
}

WEAK nvtxRangeId_t nvtxRangeStartA(const char *name) { return hc_range_begin(name ? name : "range"); }
WEAK nvtxRangeId_t nvtxRangeStartEx(const nvtxEventAttributes_t *event) { return nvtxRangeStartA(message_of(event)); }
WEAK void nvtxRangeEnd(nvtxRangeId_t range) { hc_range_end(range); }
WEAK void nvtxMarkA(const char *name) { nvtxRangeEnd(nvtxRangeStartA(name)); }
WEAK void nvtxMarkEx(const nvtxEventAttributes_t *event) { nvtxMarkA(message_of(event)); }

WEAK int nvtxRangePushA(const char *name)
{
    if (pushed_depth < NVTX_DEEPEST)
        pushed_ranges[pushed_depth] = nvtxRangeStartA(name);
    return pushed_depth++;
}
WEAK int nvtxRangePushEx(const nvtxEventAttributes_t *event) { return nvtxRangePushA(message_of(event)); }

WEAK int nvtxRangePop(void)
{
    if (!pushed_depth)
        return -1;
    if (--pushed_depth < NVTX_DEEPEST)
        nvtxRangeEnd(pushed_ranges[pushed_depth]);
    return pushed_depth;
}

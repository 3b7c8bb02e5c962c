
/* The arrays that a host loop keeps on the device: see compiler/c/src/keep.
 *
 * Holding a range is entering a data region for it, and releasing it is leaving that region, which
 * copies back what a kernel wrote. No two held ranges overlap. */

enum {
    MAX_HELD = 64,
    MAX_WORDS = 16,
    /* Enough for buffers that rotate, and too few for a loop over tiles to fill the device. */
    MAX_PER_CLAUSE = 4,
    /* Host code reads and writes a scalar without notice, so nothing that small is held. */
    SCALAR_BYTES = 16,
};

/* What `__hc_keep` can be asked for. */
enum { PAUSE, KEEP, AS_BEFORE };

struct held {
    uint64_t exit, words[MAX_WORDS]; /* the address, the bytes, and the strides */
    uint64_t largest_request;
    int is_whole, was_reused;
};

static _Thread_local struct {
    int is_keeping, count;
    struct held held[MAX_HELD];
    /* By clause: how often in a row its range was released before any reuse. */
    unsigned misses[256];
} kept;

static void release(int index)
{
    struct held *held = &kept.held[index];
    unsigned *misses = &kept.misses[held->exit % 256];
    *misses = held->was_reused ? 0 : *misses + 1;
    hc_construct(held->exit, held->words);
    memmove(held, held + 1, (--kept.count - index) * sizeof *held);
}

static int overlaps(const struct held *held, uint64_t start, uint64_t bytes)
{
    return start < held->words[0] + held->words[1] && held->words[0] < start + bytes;
}

/* Gives what `__hc_restore` takes. */
HIDDEN int __hc_keep(int mode)
{
    int before = kept.is_keeping;
    if (mode != AS_BEFORE)
        kept.is_keeping = mode == KEEP;
    while (!kept.is_keeping && kept.count)
        release(0);
    return before;
}

HIDDEN void __hc_restore(int *before) { __hc_keep(*before ? KEEP : PAUSE); }

/* The host is about to use these bytes. */
HIDDEN void __hc_touch(const volatile void *start, uint64_t bytes)
{
    for (int index = kept.count; index--;)
        if (overlaps(&kept.held[index], (uint64_t)start, bytes))
            release(index);
}

/* A kernel is about to follow a pointer that has no section, perhaps past the end of a held one. */
HIDDEN void __hc_release_parts(void)
{
    for (int index = kept.count; index--;)
        if (!kept.held[index].is_whole)
            release(index);
}

/* A compute construct is about to map the range in `words`. */
HIDDEN void __hc_hold(uint64_t enter, uint64_t exit, int is_whole, const uint64_t *words, int count)
{
    uint64_t start = words[0], bytes = words[1];
    if (!kept.is_keeping || !start || (int64_t)bytes <= 0)
        return;
#ifdef THREADS
    /* Another thread may map a range that overlaps this one. */
    if (omp_in_parallel())
        return;
#endif
    uint64_t low = start, high = start + bytes, largest = bytes;
    for (int index = kept.count; index--;) {
        struct held *held = &kept.held[index];
        uint64_t first = held->words[0], end = first + held->words[1];
        if (first <= start && start + bytes <= end) {
            held->was_reused = 1;
            return;
        }
        if (overlaps(held, start, bytes)) {
            low = first < low ? first : low;
            high = end > high ? end : high;
            largest = held->largest_request > largest ? held->largest_request : largest;
            release(index);
        }
    }
    /* Holding in vain costs a copy or two. After three misses, only every sixteenth try goes on. */
    unsigned *misses = &kept.misses[exit % 256];
    if (bytes <= SCALAR_BYTES || count > MAX_WORDS || (*misses >= 3 && ++*misses % 16))
        return;
    for (int index = kept.count, own = 0; index--;)
        if (kept.held[index].exit == exit && ++own == MAX_PER_CLAUSE)
            release(index);
    if (kept.count == MAX_HELD)
        release(0);

    /* Sections that overlap become one, unless they are a window that slides along. */
    int merges = high - low <= 3 * largest;
    struct held *held = &kept.held[kept.count++];
    *held = (struct held){.exit = exit, .largest_request = merges ? largest : bytes, .is_whole = is_whole};
    memcpy(held->words, words, count * sizeof *words);
    if (merges)
        held->words[0] = low, held->words[1] = high - low;
    hc_construct(enter, held->words);
}

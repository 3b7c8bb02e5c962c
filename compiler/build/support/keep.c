
/* The arrays that a host loop keeps on the device: see compiler/c/src/keep.
 *
 * Holding a range is entering a data region for it, and releasing it is leaving that region, which
 * copies back what a kernel wrote. No two held ranges overlap. The runtime itself keeps the
 * allocations behind pointers that have no section. */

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
    int is_keeping, count, may_have_blocks;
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

static void release_blocks(void)
{
    if (kept.may_have_blocks)
        kept.may_have_blocks = !!ASK(RELEASE_BLOCKS, 0, 0, YES);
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
    if (!kept.is_keeping)
        release_blocks();
    return before;
}

HIDDEN void __hc_restore(int *before) { __hc_keep(*before ? KEEP : PAUSE); }

/* The host is about to use these bytes. */
HIDDEN void __hc_touch(const volatile void *start, uint64_t bytes)
{
    for (int index = kept.count; index--;)
        if (overlaps(&kept.held[index], (uint64_t)start, bytes))
            release(index);
    if (kept.may_have_blocks)
        kept.may_have_blocks = !!ASK(RELEASE_BLOCKS, (const void *)start, bytes, 0);
}

/* A kernel is about to follow a pointer that has no section, perhaps past the end of a held one.
 * If it may lead to rows, which the runtime moves together, the allocations have to go too. */
HIDDEN void __hc_release_parts(int with_blocks)
{
    for (int index = kept.count; index--;)
        if (!kept.held[index].is_whole)
            release(index);
    if (with_blocks)
        release_blocks();
}

static int can_hold(void)
{
#ifdef THREADS
    /* Another thread may map a range that overlaps a held one. */
    if (omp_in_parallel())
        return 0;
#endif
    return kept.is_keeping;
}

/* The next construct may leave on the device the allocations that its pointers lead to. */
HIDDEN void __hc_keep_blocks(void)
{
    if (can_hold()) {
        kept.may_have_blocks = 1;
        ASK(KEEP_BLOCKS, 0, 0, 0);
    }
}

/* A compute construct is about to map the range in `words`. */
HIDDEN void __hc_hold(uint64_t enter, uint64_t exit, int is_whole, const uint64_t *words, int count)
{
    uint64_t start = words[0], bytes = words[1];
    if (!can_hold() || !start || (int64_t)bytes <= 0)
        return;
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

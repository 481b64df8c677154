#include "lib/core/area.h"

#include "lib/core/recorder.h"
#include "lib/core/sandbox.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

/* Areas start on a boundary that suits every page size. */
enum {
    AREA_ALIGNMENT = 64 << 10,
    CACHE_LINE_BYTES = 64
};

/* Pages are reserved in steps that grow with use, so that a short process stays cheap. */
enum {
    MIN_STEP_BYTES = 4 << 10,
    MAX_STEP_BYTES = 128 << 10
};

static const uint32_t pool_sixteenths[POOL_USE_COUNT] = {
    [POOL_SLOTS] = 13,        [POOL_FIBERS] = 8,     [POOL_THREAD_TOTALS] = 1,
    [POOL_SHARED_TOTALS] = 1, [POOL_HISTOGRAMS] = 1, [POOL_HEAP] = 4,
};

static _Atomic uint32_t pool_taken_bytes[POOL_USE_COUNT];

/* The kernel adds 0 to a word of each page, atomically, and fails where a store would raise SIGBUS.
 * Sandboxes that list the kinds of madvise, as browsers' do, still allow futex. */
static int pages_touch(char *start, size_t size_bytes)
{
    uint32_t unwatched = 0;
    for (size_t offset = 0; offset < size_bytes; offset += (size_t)getpagesize()) {
        const long arguments[6] = {(long)&unwatched,
                                   FUTEX_WAKE_OP_PRIVATE,
                                   0,
                                   0,
                                   (long)(start + offset),
                                   FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 0)};
        long result = sandbox_syscall(SYS_futex, arguments);
        if (result < 0)
            return (int)-result;
    }
    return 0;
}

/* Returns 0, or the error. */
static int pages_populate(void *memory, size_t size_bytes)
{
    int saved_errno = errno;
    size_t misalignment = (uintptr_t)memory % (size_t)getpagesize();
    char *start = (char *)memory - misalignment;
    size_bytes += misalignment;
    int error = madvise(start, size_bytes, MADV_POPULATE_WRITE) == 0 ? 0 : errno;
    if (error == EPERM || error == ENOSYS)
        error = pages_touch(start, size_bytes);
    errno = saved_errno;
    return error;
}

bool pages_reserve(void *memory, size_t size_bytes)
{
    return pages_populate(memory, size_bytes) == 0;
}

bool region_reserve(struct region_header *region, uint32_t offset, size_t size_bytes)
{
    int error = pages_populate(region_at(region, offset), size_bytes);
    if (error != 0)
        atomic_fetch_or(&region->obstacles,
                        error == EFAULT || error == ENOMEM ? OBSTACLE_NO_SPACE : OBSTACLE_FILTER);
    return error == 0;
}

static void ring_lay_out(struct ring *ring, enum channel_kind channel, uint32_t offset,
                         uint32_t end)
{
    ring->block_bytes = channel_block_bytes(channel);
    ring->offset = offset;
    ring->max_blocks = (end - offset) / ring->block_bytes;
}

void region_lay_out(struct region_header *region, uint32_t size_bytes)
{
    uint32_t sixteenth = size_bytes / 16 / AREA_ALIGNMENT * AREA_ALIGNMENT;
    uint32_t pool = sixteenth + AREA_ALIGNMENT;
    uint32_t samples = pool + 31 * sixteenth / 4 / AREA_ALIGNMENT * AREA_ALIGNMENT;
    uint32_t events = samples + 2 * sixteenth;

    region->format_version = FORMAT_VERSION;
    region->size_bytes = size_bytes;
    region->obstacles = size_bytes == REGION_MAX_BYTES ? OBSTACLE_LARGEST : 0;
    region->lists_names = true;
    region->catalogue.offset = REGION_HEADER_BYTES;
    region->catalogue.size_bytes = pool - REGION_HEADER_BYTES;
    region->pool.offset = pool;
    region->pool.size_bytes = samples - pool;
    ring_lay_out(&region->rings[CHANNEL_SAMPLES], CHANNEL_SAMPLES, samples, events);
    ring_lay_out(&region->rings[CHANNEL_EVENTS], CHANNEL_EVENTS, events, size_bytes);
}

bool area_reserve(struct region_header *region, struct region_area *area, uint32_t end_bytes)
{
    uint32_t reserved = atomic_load_explicit(&area->reserved_bytes, memory_order_relaxed);
    if (end_bytes <= reserved)
        return true;
    if (end_bytes > area->size_bytes)
        return false;

    uint32_t ahead = MIN(reserved / 2, MAX_STEP_BYTES);
    uint32_t target = MIN(roundup(end_bytes + ahead, MIN_STEP_BYTES), area->size_bytes);
    if (!region_reserve(region, area->offset + reserved, target - reserved))
        return false;
    /* Losing this race only means that some pages are reserved twice. */
    atomic_compare_exchange_strong_explicit(&area->reserved_bytes, &reserved, target,
                                            memory_order_relaxed, memory_order_relaxed);
    return true;
}

uint32_t pool_share_bytes(enum pool_use use)
{
    return recorder.region->pool.size_bytes / 16 * pool_sixteenths[use];
}

static bool pool_take_from_share(enum pool_use use, uint32_t size_bytes)
{
    uint32_t taken = atomic_load_explicit(&pool_taken_bytes[use], memory_order_relaxed);
    do {
        if (taken + size_bytes > pool_share_bytes(use))
            return false;
    } while (!atomic_compare_exchange_weak_explicit(&pool_taken_bytes[use], &taken,
                                                    taken + size_bytes, memory_order_relaxed,
                                                    memory_order_relaxed));
    return true;
}

static uint32_t pool_allocate_in(enum pool_use use, uint32_t size_bytes)
{
    struct region_area *pool = &recorder.region->pool;
    if (!pool_take_from_share(use, size_bytes))
        return 0;

    uint32_t used = atomic_load_explicit(&pool->used_bytes, memory_order_relaxed);
    do {
        if (!area_reserve(recorder.region, pool, used + size_bytes)) {
            atomic_fetch_sub_explicit(&pool_taken_bytes[use], size_bytes, memory_order_relaxed);
            return 0;
        }
    } while (!atomic_compare_exchange_weak_explicit(&pool->used_bytes, &used, used + size_bytes,
                                                    memory_order_relaxed, memory_order_relaxed));
    return pool->offset + used;
}

uint32_t pool_allocate(enum pool_use use, uint32_t size_bytes)
{
    size_bytes = roundup(size_bytes, CACHE_LINE_BYTES);
    if (use != POOL_FIBERS && use != POOL_HEAP)
        return pool_allocate_in(use, size_bytes);
    return pool_take_from_share(use, size_bytes) ? pool_allocate_in(POOL_SLOTS, size_bytes) : 0;
}

void pool_reset(void)
{
    for (int use = 0; use < POOL_USE_COUNT; use++)
        atomic_store_explicit(&pool_taken_bytes[use], 0, memory_order_relaxed);
}

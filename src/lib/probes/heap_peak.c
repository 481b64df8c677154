#include "lib/probes/heap_peak.h"

#include "lib/api/markers.h"
#include "lib/core/area.h"
#include "lib/core/catalogue.h"
#include "lib/core/latch.h"
#include "lib/core/own_stack.h"
#include "lib/core/procfs.h"
#include "lib/core/recorder.h"
#include "lib/core/sandbox.h"

#include <tacho/categories.h>

#include <stdlib.h>
#include <sys/single_threaded.h>

/* A smaller peak is not worth a reading of the resident size. */
static const uint64_t MIN_READ_PEAK_BYTES = 1 << 20;

struct tagged {
    uint64_t peak_bytes;
    uint64_t value;
};

/* The halves may be of different moments, which the exchange finds out. */
static struct tagged tagged_guess(const union heap_tagged *shared)
{
    return (struct tagged){atomic_load(&shared->peak_bytes), atomic_load(&shared->value)};
}

/* C11's exchange of 16 bytes would call libatomic, which may lock. */
static bool tagged_exchange(union heap_tagged *shared, struct tagged old, struct tagged new)
{
    return __sync_bool_compare_and_swap(&shared->both,
                                        (unsigned __int128)old.value << 64 | old.peak_bytes,
                                        (unsigned __int128)new.value << 64 | new.peak_bytes);
}

/* Adds to the sum for this peak, unless a higher one has made that pointless. */
static void tagged_add(union heap_tagged *shared, uint64_t peak_bytes, uint64_t change)
{
    for (;;) {
        struct tagged old = tagged_guess(shared);
        struct tagged new = {peak_bytes, (old.peak_bytes == peak_bytes ? old.value : 0) + change};
        if (old.peak_bytes > peak_bytes || tagged_exchange(shared, old, new))
            return;
    }
}

static struct heap_stack_tail *tail_of(struct heap_stack *stack)
{
    return (void *)((char *)stack + heap_stack_tail_offset(stack->name_bytes, stack->stack_bytes));
}

/* May return NULL. */
static struct heap_account *account_at(uint32_t offset)
{
    return offset != 0 ? region_at(recorder.region, offset) : NULL;
}

/* Searches the list from `offset` on. If the result is 0, *pools is the number of pools in it. */
static uint32_t account_find(uint32_t offset, const char *allocator, uint32_t *pools)
{
    bool is_pool = heap_is_pool(allocator);
    for (*pools = 0; offset != 0; offset = account_at(offset)->older) {
        const struct heap_account *account = account_at(offset);
        if (account->is_pool ? strncmp(account->pool, allocator, HEAP_NAME_MAX_BYTES) == 0
                             : !is_pool)
            break;
        *pools += account->is_pool;
    }
    return offset;
}

/* Returns 0 if there is no room. */
static uint32_t account_open(const char *allocator)
{
    _Atomic uint32_t *newest = &recorder.region->newest_heap_account;
    bool is_pool = heap_is_pool(allocator);
    uint32_t older = atomic_load(newest);
    uint32_t added = 0;
    do {
        uint32_t pools;
        uint32_t found = account_find(older, allocator, &pools);
        if (found != 0 || (is_pool && pools == HEAP_MAX_POOLS))
            return found;
        added = added ?: pool_allocate(POOL_SLOTS, sizeof(struct heap_account));
        if (added == 0)
            return 0;
        struct heap_account *account = account_at(added);
        account->older = older;
        account->is_pool = is_pool;
        memcpy(account->pool, allocator, is_pool ? strnlen(allocator, HEAP_NAME_MAX_BYTES) : 0);
        /* Pairs with the load in heap_dump(). */
    } while (!atomic_compare_exchange_strong(newest, &older, added));
    return added;
}

void heap_peak_join(struct heap_stack *stack, const char *allocator)
{
    tail_of(stack)->account = account_open(allocator);
    _Static_assert(HEAP_MAX_POOLS == 64, "the notice states the limit");
    if (tail_of(stack)->account == 0)
        catalogue_notice("Some allocators have no peak: a process keeps those of malloc, mmap and "
                         "64 others, while its region has room.");
}

void heap_peak_count(struct heap_stack *stack, struct heap_amount amount, bool is_freed)
{
    struct heap_stack_tail *tail = tail_of(stack);
    struct heap_account *account = account_at(tail->account);
    if (account == NULL)
        return;
    uint64_t sign = is_freed ? UINT64_MAX : 1;
    struct tagged old;
    struct tagged new;
    do {
        old = tagged_guess(&account->live);
        new.value = old.value + sign *amount.bytes;
        new.peak_bytes = new.value > old.peak_bytes ? new.value : old.peak_bytes;
    } while (!tagged_exchange(&account->live, old, new));

    if (new.peak_bytes > old.peak_bytes) {
        tagged_add(&account->peak_ticks, new.peak_bytes, recorder_now());
        return;
    }
    tagged_add(&tail->block_parts, new.peak_bytes, sign * amount.block_parts);
    tagged_add(&tail->variance, new.peak_bytes, sign * amount.variance);
    tagged_add(&tail->bytes, new.peak_bytes, sign * amount.bytes);
}

TACHO_MARKER_TYPE(level_type, ("Track"), TACHO_DOUBLE("value", .format = TACHO_FORMAT_BYTES));

static tacho_site_ level_site = {
    0,    sizeof(tacho_site_),    TACHO_SITE_GAUGE_, 0, 0, HEAP_TRACK_NAME,
    NULL, &tacho_category_memory, &level_type};

void heap_peak_track(struct heap_stack *stack)
{
    const struct heap_account *account = account_at(tail_of(stack)->account);
    if (account == NULL || account->is_pool)
        return;
    /* The level is read after the clock, so of changes that race, the latest has them all. */
    uint64_t ticks = recorder_now();
    tacho_value level = tacho_double((double)atomic_load(&account->live.value));
    marker_emit_at(&level_site, ticks, &level, 1);
}

static bool size_parse(const char *status, const char *label, uint64_t *bytes)
{
    const char *at = strstr(status, label);
    char *end = NULL;
    *bytes = at != NULL ? strtoull(at + strlen(label), &end, 10) * 1024 : 0;
    return end != NULL && *end == ' ';
}

/* It takes a descriptor for a moment, which another thread could notice. */
static bool may_read_residence(void)
{
    return __libc_single_threaded && sandbox_allows(SYS_close);
}

static void residence_read(struct heap_account *account, enum heap_moment moment)
{
    char status[4096];
    struct heap_residence now = {recorder_now(), .heap_bytes = atomic_load(&account->live.value)};
    procfs_read_line(AT_FDCWD, "/proc/thread-self/status", status, sizeof status);
    if (!size_parse(status, "\nRssAnon:", &now.anonymous_bytes) ||
        !size_parse(status, "\nRssFile:", &now.file_bytes) ||
        !size_parse(status, "\nRssShmem:", &now.shared_bytes))
        now.ticks = 0;
    struct heap_residence_latch *latch = &account->residences[moment];
    latch_write(&latch->count, latch->copies, &now, sizeof now);
}

static void peak_residence_read(void *account)
{
    residence_read(account, HEAP_AT_PEAK);
}

/* Each reading is of a heap larger by a fixed part, so a process takes some hundreds at most. */
void heap_peak_before_free(struct heap_stack *stack, uint64_t bytes)
{
    struct heap_account *account = account_at(tail_of(stack)->account);
    if (account == NULL || account->is_pool || !__libc_single_threaded)
        return;
    struct tagged live = tagged_guess(&account->live);
    const struct heap_residence_latch *latch = &account->residences[HEAP_AT_PEAK];
    uint64_t read_bytes = latch->copies[latch->count % 2].heap_bytes;
    if (live.peak_bytes >= MIN_READ_PEAK_BYTES && heap_is_at_peak(live.value, live.peak_bytes) &&
        !heap_is_at_peak(live.value - bytes, live.peak_bytes) &&
        !heap_is_at_peak(read_bytes, live.value) && may_read_residence())
        own_stack_call(peak_residence_read, account);
}

void heap_peak_finish(void)
{
    uint32_t pools;
    struct heap_account *account = account_at(
        account_find(atomic_load(&recorder.region->newest_heap_account), HEAP_MALLOC, &pools));
    if (account != NULL && may_read_residence())
        residence_read(account, HEAP_AT_END);
}

/* Every access is relaxed: nothing here publishes other memory. */
#include "lib/probes/waiters.h"

#include "lib/core/sparse.h"
#include "lib/core/thread.h"

#include <stdatomic.h>
#include <string.h>
#include <sys/param.h>

#define GET(word) atomic_load_explicit(&(word), memory_order_relaxed)
#define PUT(word, value) atomic_store_explicit(&(word), value, memory_order_relaxed)
#define ADD(word, value) atomic_fetch_add_explicit(&(word), value, memory_order_relaxed)

enum {
    BUCKET_BITS = 8,
    SLOTS = 9,
    PLACES = SLOTS + 1,
    TAG_BITS = 16,
    ROUND_GAP_MAX_NS = 500000000,
    DROPPED_BITS = 8, /* the rest of a time wraps after months */
};

/* An entry is 0, or a time above more bits of the address's hash. */
struct bucket {
    _Alignas(128) _Atomic uint64_t slots[SLOTS];
    _Atomic uint64_t crowd_ticks; /* since when some waiters have had no slot */
    _Atomic uint64_t signalled;   /* an entry for those that a condition has sent to this mutex */
    _Atomic uintptr_t mutex;      /* of this condition */
    _Atomic uint64_t released_ticks;
    _Atomic uint64_t run_ticks; /* since when `releaser` alone has released it */
    _Atomic uint32_t releaser;
    _Atomic uint32_t releases;
    _Atomic uint32_t crowd;
    _Atomic uint32_t signalled_count;
};

_Static_assert(sizeof(struct bucket) == 128, "two cache lines");

static struct bucket buckets[1 << BUCKET_BITS] SPARSE;

static _Atomic bool has_entries;

/* The calling thread's place in the table: 1 + bucket * PLACES + slot, or 0. The slot after the
 * last is the crowd. */
static THREAD_LOCAL _Atomic uint32_t own_place;

static THREAD_LOCAL struct {
    uintptr_t address; /* 0 if none is expected */
    uint64_t first_ticks;
    uint64_t due_ticks; /* a round goes unseen if recording is paused */
} next_round;

static uint64_t hash_of(uintptr_t address)
{
    return address * UINT64_C(0x9e3779b97f4a7c15);
}

static struct bucket *bucket_of(uintptr_t address)
{
    return &buckets[hash_of(address) >> (64 - BUCKET_BITS)];
}

static uint16_t tag_of(uintptr_t address)
{
    return (uint16_t)(hash_of(address) >> (64 - BUCKET_BITS - TAG_BITS)) | 1;
}

static uint64_t entry_make(uintptr_t address, uint64_t ticks)
{
    return ticks >> DROPPED_BITS << TAG_BITS | tag_of(address);
}

static uint64_t entry_ticks(uint64_t entry, uint64_t now_ticks)
{
    int64_t age = (int64_t)((now_ticks >> DROPPED_BITS << TAG_BITS) - entry) >> TAG_BITS;
    return now_ticks - MIN((uint64_t)(MAX(age, 0) + 1) << DROPPED_BITS, now_ticks - 1);
}

static uint32_t slot_take(struct bucket *bucket, uintptr_t address, uint64_t now_ticks)
{
    for (uint32_t slot = 0; slot < SLOTS; slot++) {
        uint64_t entry = GET(bucket->slots[slot]);
        if (entry == 0 && atomic_compare_exchange_strong_explicit(
                              &bucket->slots[slot], &entry, entry_make(address, now_ticks),
                              memory_order_relaxed, memory_order_relaxed))
            return slot;
    }
    if (ADD(bucket->crowd, 1) == 0)
        PUT(bucket->crowd_ticks, now_ticks);
    return SLOTS;
}

void waiter_abandon(void)
{
    /* An exchange, so that a signal handler cannot give the same place up too. */
    uint32_t place =
        GET(own_place) != 0 ? atomic_exchange_explicit(&own_place, 0, memory_order_relaxed) : 0;
    if (place-- == 0)
        return;
    struct bucket *bucket = &buckets[place / PLACES];
    if (place % PLACES < SLOTS)
        PUT(bucket->slots[place % PLACES], 0);
    else
        ADD(bucket->crowd, UINT32_MAX);
}

void waiter_expect_round(uintptr_t address, uint64_t first_round_ticks, uint64_t now_ticks)
{
    next_round.first_ticks = first_round_ticks;
    next_round.due_ticks = now_ticks + recorder_ticks_in(ROUND_GAP_MAX_NS);
    next_round.address = address;
}

void waiter_enter(struct waiter *waiter, uint64_t now_ticks)
{
    if (UNLIKELY(next_round.address == waiter->address)) {
        next_round.address = 0;
        if (now_ticks < next_round.due_ticks)
            now_ticks = waiter->first_round_ticks = next_round.first_ticks;
    }
    waiter_abandon();
    if (!GET(has_entries))
        PUT(has_entries, true);
    struct bucket *bucket = bucket_of(waiter->address);
    waiter->releases = GET(bucket->releases);
    if (waiter->mutex != 0)
        PUT(bucket->mutex, waiter->mutex);
    PUT(own_place,
        1 + (uint32_t)(bucket - buckets) * PLACES + slot_take(bucket, waiter->address, now_ticks));
}

static bool bucket_is_used(struct bucket *bucket)
{
    uint64_t entries = GET(bucket->crowd) | GET(bucket->signalled);
    for (int slot = 0; slot < SLOTS; slot++)
        entries |= GET(bucket->slots[slot]);
    return entries != 0;
}

void waiters_reset(void)
{
    if (!GET(has_entries))
        return;
    PUT(has_entries, false);
    PUT(own_place, 0);
    /* Looking first spares the child a copy of each page. */
    for (size_t i = 0; i < 1 << BUCKET_BITS; i++)
        if (bucket_is_used(&buckets[i]))
            memset(&buckets[i], 0, sizeof *buckets);
}

/* Those that are left wait for this thread, which has only just got the mutex. */
static void signalled_leave(uintptr_t mutex)
{
    struct bucket *bucket = bucket_of(mutex);
    uint32_t count = GET(bucket->signalled_count);
    if (count == 0 || (uint16_t)GET(bucket->signalled) != tag_of(mutex))
        return;
    PUT(bucket->signalled_count, count - 1);
    PUT(bucket->signalled, count > 1 ? entry_make(mutex, recorder_now()) : 0);
}

uint32_t waiter_leave(const struct waiter *waiter)
{
    struct bucket *bucket = bucket_of(waiter->address);
    waiter_abandon();
    if (waiter->mutex != 0)
        signalled_leave(waiter->mutex);
    return GET(bucket->releases) - waiter->releases;
}

static uint32_t waiters_count(uintptr_t address)
{
    struct bucket *bucket = bucket_of(address);
    uint32_t count = GET(bucket->crowd);
    for (int slot = 0; slot < SLOTS; slot++)
        count += (uint16_t)GET(bucket->slots[slot]) == tag_of(address);
    return count;
}

bool waiters_exist(uintptr_t address)
{
    return waiters_count(address) > 0 ||
           (uint16_t)GET(bucket_of(address)->signalled) == tag_of(address);
}

uint64_t waiters_since(uintptr_t address, uint64_t now_ticks)
{
    struct bucket *bucket = bucket_of(address);
    uint64_t since_ticks = GET(bucket->crowd) > 0 ? GET(bucket->crowd_ticks) : UINT64_MAX;
    for (int slot = 0; slot <= SLOTS; slot++) {
        uint64_t entry = slot < SLOTS ? GET(bucket->slots[slot]) : GET(bucket->signalled);
        if ((uint16_t)entry == tag_of(address))
            since_ticks = MIN(since_ticks, entry_ticks(entry, now_ticks));
    }
    return since_ticks == UINT64_MAX ? 0 : since_ticks;
}

void waiters_note_signal(uintptr_t condition, bool wakes_all, uint64_t now_ticks)
{
    uintptr_t mutex = GET(bucket_of(condition)->mutex);
    uint32_t waiting = waiters_count(condition);
    if (mutex == 0 || waiting == 0)
        return;
    struct bucket *bucket = bucket_of(mutex);
    bool is_first = (uint16_t)GET(bucket->signalled) != tag_of(mutex);
    uint32_t before = is_first ? 0 : GET(bucket->signalled_count);
    PUT(bucket->signalled_count, wakes_all ? waiting : MIN(before + 1, waiting));
    if (is_first)
        PUT(bucket->signalled, entry_make(mutex, now_ticks));
}

uint64_t waiters_last_release(uintptr_t lock)
{
    return GET(bucket_of(lock)->released_ticks);
}

uint64_t waiters_note_release(uintptr_t lock, uint64_t now_ticks, uint64_t long_ticks)
{
    struct bucket *bucket = bucket_of(lock);
    uint32_t self = (uint32_t)(hash_of((uintptr_t)&thread_self) >> 32);
    uint64_t since_ticks =
        GET(bucket->releaser) == self ? GET(bucket->run_ticks) : GET(bucket->released_ticks);
    PUT(bucket->run_ticks, now_ticks - since_ticks >= long_ticks ? now_ticks : since_ticks);
    PUT(bucket->released_ticks, now_ticks);
    PUT(bucket->releaser, self);
    ADD(bucket->releases, 1);
    return since_ticks;
}

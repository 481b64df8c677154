/* Threads that race at a second's boundary may use the neighbouring second's sampling rate. That
 * moves a few events between kept and dropped, and each is still counted as one of the two. */
#include "lib/core/throttle.h"

#include "lib/core/recorder.h"
#include "lib/core/sparse.h"

#include <sys/param.h>

#define LOAD(field) atomic_load_explicit(&(field), memory_order_relaxed)
#define STORE(field, value) atomic_store_explicit(&(field), value, memory_order_relaxed)

static struct throttle {
    _Alignas(32) _Atomic uint64_t start_ticks; /* of this second */
    _Atomic uint32_t limit;
    _Atomic uint32_t predicted;
    _Atomic uint32_t run_length;
    _Atomic uint32_t seen;
    _Atomic uint32_t kept;
} throttles[SITE_ID_LIMIT] SPARSE;

static _Atomic uint64_t second_ticks;

void throttle_set(uint32_t site, uint32_t per_second)
{
    struct throttle *throttle = &throttles[site];
    if (LOAD(throttle->limit) == per_second)
        return;
    STORE(second_ticks, recorder_ticks_in(1000000000));
    STORE(throttle->start_ticks, 0);
    STORE(throttle->seen, 0);
    atomic_store(&throttle->limit, per_second);
}

/* SplitMix64's finaliser. */
static uint64_t random_from(uint64_t seed)
{
    seed = (seed ^ seed >> 30) * 0xbf58476d1ce4e5b9U;
    seed = (seed ^ seed >> 27) * 0x94d049bb133111ebU;
    return seed ^ seed >> 31;
}

/* An eighth of the limit is left for a rise. If the last second was under the limit, half is
 * left for a burst. */
static void second_plan(struct throttle *throttle, uint32_t limit, bool follows_last)
{
    uint32_t last = atomic_exchange_explicit(&throttle->seen, 0, memory_order_relaxed);
    uint64_t predicted = MAX(follows_last ? last : 0, (limit + 1) / 2);
    STORE(throttle->predicted, (uint32_t)predicted);
    STORE(throttle->run_length,
          predicted > limit ? (uint32_t)howmany(predicted, limit - limit / 8) : 1);
    STORE(throttle->kept, 0);
}

/* Returns how much of the current second has passed. */
static uint64_t second_follow(struct throttle *throttle, uint32_t limit, uint64_t now_ticks)
{
    uint64_t start_ticks = LOAD(throttle->start_ticks);
    uint64_t age_ticks = now_ticks > start_ticks ? now_ticks - start_ticks : 0;
    if (age_ticks < LOAD(second_ticks))
        return age_ticks;
    if (atomic_compare_exchange_strong(&throttle->start_ticks, &start_ticks, now_ticks))
        second_plan(throttle, limit, age_ticks < 2 * LOAD(second_ticks));
    return 0;
}

/* Keeps an event with the chance that spreads `spare` over those still to come at the pace so far.
 */
static bool allowance_lasts(uint64_t so_far, uint64_t age_ticks, uint64_t spare, uint64_t seed)
{
    unsigned __int128 to_come =
        (unsigned __int128)so_far * (LOAD(second_ticks) - age_ticks) / MAX(age_ticks, 1);
    return to_come <= spare || random_from(seed) % to_come < spare;
}

bool throttle_keeps(uint32_t site, uint64_t now_ticks)
{
    struct throttle *throttle = &throttles[site];
    uint32_t limit = atomic_load(&throttle->limit);
    if (limit == 0)
        return true;
    uint64_t age_ticks = second_follow(throttle, limit, now_ticks);
    uint32_t number = atomic_fetch_add_explicit(&throttle->seen, 1, memory_order_relaxed);
    uint32_t length = MAX(LOAD(throttle->run_length), 1);
    uint64_t seed = LOAD(throttle->start_ticks) + number / length;
    uint32_t kept = LOAD(throttle->kept);
    if (kept >= limit || random_from(seed) % length != number % length)
        return false;

    /* Early in a second, a burst cannot be told from a rise. */
    bool may_outrun =
        number >= LOAD(throttle->predicted) || (length > 1 && age_ticks > LOAD(second_ticks) / 8);
    if (may_outrun && !allowance_lasts(number / length, age_ticks, limit - kept, ~seed))
        return false;
    return atomic_fetch_add_explicit(&throttle->kept, 1, memory_order_relaxed) < limit;
}

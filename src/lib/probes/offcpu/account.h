/* The off-CPU profile of a thread that no service thread polls, made by the thread itself.
 *
 * The kernel counts a thread's running and runnable time exactly, and the rest is waiting. That is
 * the balance, which is settled now and then, and which no record can overdraw. A long call takes
 * its own length from it. Short calls take theirs in samples, one for each period that they have
 * waited. What no call can explain is recorded without a place.
 *
 * All of this is safe in a signal handler.
 */
#pragma once

#include "lib/core/thread.h"
#include "lib/probes/timed_call.h"

#include <sys/param.h>

/* Under the profiler's lock. A rate of 0 stops it. */
void account_configure(uint32_t rate_hz);

/* Brings the calling thread's account up to the rules in force. False if it is to have none. */
bool account_open(struct live_thread *thread);

/* Before and after a call that account_call_begin() or account_call_end() has picked. The second
 * runs on Tacho's own stack. */
void account_prepare(struct live_thread *thread, struct timed_call *timed);
void account_record(struct live_thread *thread, const struct timed_call *timed);

/* Finds whether a call with a weight has slept. It comes before account_call_end(). */
void account_measure(struct wait_account *account, struct timed_call *timed);

/* For the sampler's handler, which has found the calling thread with this stack pointer. */
void account_on_sample(struct live_thread *thread, uintptr_t sp);

/* Records what is left, as the calling thread ends its process. */
void account_close(struct live_thread *thread);

/* Such a call can be slow without sleeping, as when it copies from the page cache. */
static inline bool call_may_compute(enum wait_call call)
{
    enum blocker_kind kind = wait_call_kind(call);
    return kind >= BLOCKER_READ && kind <= BLOCKER_CONNECT;
}

static inline bool call_must_have_slept(const struct timed_call *timed, uint64_t ticks)
{
    return !call_may_compute(timed->call) && ticks >= call_rules.asleep_ticks;
}

/* Whether calls from this place have been rarer than one a period, bar a short burst. */
static inline bool place_is_calm(struct wait_account *account, const struct timed_call *timed)
{
    uint64_t *busy_until = &account->busy_until_ticks[(timed->place >> 24) % WAIT_PLACE_BUCKETS];
    uint64_t period_ticks = call_rules.period_ticks;
    uint64_t now_ticks = timed->start_ticks;
    *busy_until = MIN(MAX(*busy_until, now_ticks - 2 * period_ticks), now_ticks) + period_ticks;
    return *busy_until <= now_ticks;
}

/* Returns whether the call needs account_prepare(). */
static inline bool account_call_begin(struct wait_account *account, struct timed_call *timed)
{
    timed->is_calm = place_is_calm(account, timed);
    return (account->countdown == 0 || --account->countdown == 0) || timed->is_calm ||
           timed->kind == CALL_SLEEP ||
           timed->start_ticks - account->active_ticks >= call_rules.long_ticks;
}

/* Returns whether the call needs account_record(). */
static inline bool account_call_end(struct wait_account *account, struct timed_call *timed)
{
    uint64_t ticks = ticks_between(timed->start_ticks, timed->end_ticks);
    account->active_ticks = timed->end_ticks;
    if (UNLIKELY(ticks >= call_rules.long_ticks))
        return true;
    bool is_asleep = call_must_have_slept(timed, ticks);
    struct short_calls *calls = is_asleep ? &account->asleep : &account->any;
    calls->ticks += ticks;
    if (is_asleep) {
        calls->estimate_ticks += ticks;
    } else if (UNLIKELY(timed->weight != 0) && timed->has_slept) {
        calls->estimate_ticks += ticks * timed->weight;
        account->has_short_sleeps = true;
    } else {
        return false;
    }
    return calls->estimate_ticks >= calls->due_ticks;
}

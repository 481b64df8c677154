#include "lib/core/mount.h"

#include "lib/core/catalogue.h"
#include "lib/core/registry.h"

#include <tacho/fibers.h>

enum {
    SWITCH_RECORD_MAX_BYTES = RECORD_HEAD_BYTES + 4 * UINT_MAX_BYTES
};

static THREAD_LOCAL struct {
    tacho_fiber *fiber;
    uint64_t impersonated_id;
    bool is_excluded;
} own;

tacho_fiber *mount_current(void)
{
    return own.fiber;
}

/* To the records, a thread that runs an excluded fiber runs none. */
static inline uint64_t shown_id(const tacho_fiber *fiber)
{
    return fiber_is_excluded(fiber) ? 0 : fiber->id;
}

/* The channel has room, and its owner is `from`. */
static inline __attribute__((always_inline)) void switch_write(struct channel *channel,
                                                               const tacho_fiber *from,
                                                               const tacho_fiber *to,
                                                               uint64_t now_ticks)
{
    uint64_t clock_ticks = channel->clock_ticks;
    uint64_t id = shown_id(to);
    uint64_t ran_ticks = channel->owner != 0 ? ticks_between(from->since_ticks, now_ticks) : 0;
    uint64_t parked_ticks = id != 0 ? ticks_between(to->since_ticks, now_ticks) : 0;
    uint8_t *record = channel_end(channel);
    uint8_t *at = encode_time(record + RECORD_HEAD_BYTES, &clock_ticks, now_ticks, 0);
    at = encode_uint(at, ran_ticks);
    at = encode_uint(at, id);
    at = encode_uint(at, parked_ticks);
    channel_commit(channel, (size_t)(encode_head(record, RECORD_SWITCH, at) - record), 1);
    channel->clock_ticks = now_ticks;
    channel->owner = owner_fiber(id);
}

static inline void switch_enact(struct live_thread *thread, tacho_fiber *from, tacho_fiber *to,
                                uint64_t now_ticks)
{
    struct fiber_state *state = from->state;
    from->running_ticks += ticks_between(from->since_ticks, now_ticks);
    from->since_ticks = now_ticks;
    atomic_store_explicit(&state->run_word, run_word_parked(from->running_ticks),
                          memory_order_relaxed);
    atomic_store_explicit(&state->since_ticks, now_ticks, memory_order_relaxed);

    state = to->state;
    to->since_ticks = now_ticks;
    atomic_store_explicit(&state->since_ticks, now_ticks, memory_order_relaxed);
    atomic_store_explicit(&state->carrier_id,
                          atomic_load_explicit(&thread->id, memory_order_relaxed),
                          memory_order_relaxed);
    atomic_store_explicit(&state->run_word, run_word_mounted(to->running_ticks, now_ticks),
                          memory_order_relaxed);
    /* These pair with the loads in place_capture(), on the service thread. */
    __atomic_store_n(&thread->fiber, to, __ATOMIC_RELEASE);
    __atomic_store_n(&thread->zones, to->zones, __ATOMIC_RELEASE);
}

static void switch_on(struct live_thread *thread, tacho_fiber *to)
{
    tacho_fiber *from = thread->fiber;
    if (to == from)
        return;
    if (to->generation != thread->generation)
        fiber_adopt(thread, to);

    uint64_t now_ticks = recorder_now();
    bool is_shown =
        recorder_gate_is_open(TACHO_GATE_MARKERS_) && (shown_id(from) != 0 || shown_id(to) != 0);
    struct channel *channel = &thread->channels[CHANNEL_EVENTS];
    bool is_held = channel_try_hold(channel);
    if (is_shown && is_held) {
        if (channel->owner != owner_fiber(shown_id(from)))
            channel_change_owner(channel, owner_fiber(shown_id(from)), "");
        channel_reserve(channel, SWITCH_RECORD_MAX_BYTES);
        switch_write(channel, from, to, now_ticks);
    } else if (is_shown) {
        thread_count_unwritten(thread);
    }
    switch_enact(thread, from, to, now_ticks);
    channel_allow_fast(channel, false);
    if (is_held)
        channel_release(channel);
}

static __attribute__((noinline)) void switch_slowly(tacho_fiber *fiber)
{
    struct live_thread *thread = thread_current();
    if (thread != NULL)
        switch_on(thread, fiber != NULL ? fiber : &thread->itself);
}

void tacho_fiber_switch(tacho_fiber *fiber)
{
    struct live_thread *thread = thread_self;
    struct channel *channel = &thread->channels[CHANNEL_EVENTS];
    own.fiber = fiber;
    if (LIKELY(channel_state(channel) == CHANNEL_FAST && TACHO_OPEN_(TACHO_GATE_MARKERS_))) {
        tacho_fiber *from = thread->fiber;
        tacho_fiber *to = fiber != NULL ? fiber : &thread->itself;
        __builtin_prefetch(to->state, 1);
        channel_hold(channel);
        if (LIKELY(to != from && to->generation == thread->generation && !fiber_is_excluded(from) &&
                   !fiber_is_excluded(to) && channel->owner == owner_fiber(from->id) &&
                   channel_has_room(channel, SWITCH_RECORD_MAX_BYTES))) {
            uint64_t now_ticks = clock_counter();
            channel_allow_fast(channel,
                               to->context == channel->context && fiber_impersonated_id(to) == 0);
            switch_write(channel, from, to, now_ticks);
            switch_enact(thread, from, to, now_ticks);
            channel_release_as(channel, CHANNEL_FAST);
            return;
        }
        channel_release_as(channel, CHANNEL_FAST);
    }
    switch_slowly(fiber);
}

void mount_restore_fiber(struct live_thread *thread)
{
    if (own.fiber != NULL)
        switch_on(thread, own.fiber);
}

void mount_leave(struct live_thread *thread)
{
    if (thread == thread_self)
        switch_on(thread, &thread->itself);
    /* Another thread cannot tell whether the fiber has moved on. */
    thread->fiber = &thread->itself;
    thread->zones = thread->itself.zones;
}

void mount_restore_own(struct live_thread *thread)
{
    atomic_store(&thread->itself.impersonated_id, own.impersonated_id);
    atomic_store(&thread->itself.is_excluded, own.is_excluded);
}

/* Shows a change to a fiber, or for NULL to the calling thread, in the region and the channel. */
static void change_publish(tacho_fiber *fiber)
{
    struct live_thread *entry = registry_self();
    if (entry != NULL)
        mount_restore_own(entry);
    struct live_thread *thread = thread_current();
    if (thread == NULL)
        return;
    fiber = fiber != NULL ? fiber : &thread->itself;
    if (fiber->generation == thread->generation)
        atomic_store(&fiber->zones->is_hidden, fiber_is_excluded(fiber));
    channel_allow_fast(&thread->channels[CHANNEL_EVENTS], false);
    if (fiber_is_excluded(fiber))
        catalogue_notice("The program excluded some threads or fibers for a time, so they lack "
                         "zones, markers and samples.");
}

tacho_thread_id tacho_impersonate(tacho_thread_id id)
{
    uint64_t before = own.fiber != NULL ? fiber_impersonated_id(own.fiber) : own.impersonated_id;
    if (own.fiber != NULL)
        atomic_store_explicit(&own.fiber->impersonated_id, id, memory_order_relaxed);
    else
        own.impersonated_id = id;
    change_publish(own.fiber);
    return before;
}

void tacho_thread_exclude(void)
{
    own.is_excluded = true;
    change_publish(NULL);
}

void tacho_thread_include(void)
{
    own.is_excluded = false;
    change_publish(NULL);
}

static void fiber_set_excluded(tacho_fiber *fiber, bool is_excluded)
{
    if (fiber == NULL)
        return;
    atomic_store(&fiber->is_excluded, is_excluded);
    change_publish(fiber);
}

void tacho_fiber_exclude(tacho_fiber *fiber)
{
    fiber_set_excluded(fiber, true);
}

void tacho_fiber_include(tacho_fiber *fiber)
{
    fiber_set_excluded(fiber, false);
}

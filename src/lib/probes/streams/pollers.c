#include "lib/probes/streams/pollers.h"

#include "lib/core/sparse.h"
#include "lib/probes/timed_calls.h"

enum {
    /* A scheduler's own locks can be a little nearer to its loop than the place where it parks. */
    PARK_SLACK_BYTES = 256
};

SPARSE struct poller pollers[POLLER_COUNT];
THREAD_LOCAL struct event_loop event_loop;

void poller_take_turn(struct poller *poller)
{
    uint64_t last = atomic_exchange_explicit(&poller->turn, event_loop.turn, memory_order_relaxed);
    if (last == 0 || last >> 32 != event_loop.turn >> 32) {
        STORE(poller->is_shared, false);
        STORE(poller->is_polled, true);
        STORE(poller->is_concurrent, false);
        STORE(poller->least_depth, INT32_MAX);
        STORE(poller->usual_lead_ticks, 0);
        return;
    }
    if (LOAD(poller->is_shared) && LOAD(poller->is_polled) && last != event_loop.turn)
        STORE(poller->is_concurrent, true);
    STORE(poller->is_shared, true);
    STORE(poller->is_polled, true);
}

static void depths_add(struct poller *poller, int32_t depth, int64_t ticks)
{
    if (ticks >= (int64_t)LOAD(traffic_rules.slow_ticks) && depth < LOAD(poller->least_depth))
        STORE(poller->least_depth, depth);
    int64_t lead = LOAD(poller->usual_lead_ticks);
    lead += depth == LOAD(poller->usual_depth) ? ticks : -ticks;
    if (lead < 0)
        STORE(poller->usual_depth, depth);
    STORE(poller->usual_lead_ticks, lead < 0 ? -lead : lead);
}

/* A scheduler parks from its own loop, and a callback that it has called blocks further down. */
static bool depth_is_parks(const struct poller *poller, int32_t depth)
{
    int32_t least = LOAD(poller->least_depth);
    return depth <= least ||
           (depth == LOAD(poller->usual_depth) && (int64_t)depth - least <= PARK_SLACK_BYTES);
}

void loop_end_if_parked(uint64_t start_ticks, uintptr_t sp)
{
    struct poller *poller = poller_of((int)(event_loop.turn >> 32));
    uint64_t turn = LOAD(poller->turn);
    int64_t depth = (int64_t)(event_loop.poll_sp - sp);
    if (event_loop.woken_ticks == 0 || turn == event_loop.turn ||
        turn >> 32 != event_loop.turn >> 32 || LOAD(poller->is_concurrent) ||
        depth != (int32_t)depth || call_rules.threshold_ticks[CALL_LOOP_BUSY] == 0)
        return;
    uint64_t now_ticks = recorder_now();
    depths_add(poller, (int32_t)depth, (int64_t)ticks_between(start_ticks, now_ticks));
    if (!depth_is_parks(poller, (int32_t)depth))
        return;
    traffic_end_reply();
    if (call_is_long(event_loop.woken_ticks, start_ticks,
                     call_rules.threshold_ticks[CALL_LOOP_BUSY]))
        loop_busy_record(event_loop.woken_ticks, start_ticks, event_loop.ready);
    event_loop.woken_ticks = now_ticks;
    event_loop.ready = 0;
}

void poller_add(int descriptor, int added, uint64_t data)
{
    const struct stream *stream = stream_entry(added);
    if (stream != NULL && LOAD(stream->role) == STREAM_EVENTFD) {
        STORE(poller_of(descriptor)->waker_data, data);
        STORE(poller_of(descriptor)->waker, added + 1);
    }
}

void poller_find_waker(int descriptor, const struct epoll_event *events, int count)
{
    const struct poller *poller = poller_of(descriptor);
    int waker = LOAD(poller->waker) - 1;
    for (int i = 0; waker >= 0 && i < count; i++)
        if (events[i].data.u64 == LOAD(poller->waker_data))
            traffic_woken_by(waker);
}

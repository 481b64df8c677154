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
    traffic.may_park = &poller->has_turns;
    if (last == 0 || last >> 32 != event_loop.turn >> 32) {
        STORE(poller->is_shared, false);
        STORE(poller->is_polled, true);
        STORE(poller->is_concurrent, false);
        STORE(poller->has_turns, false);
        return;
    }
    if (LOAD(poller->is_shared) && LOAD(poller->is_polled) && last != event_loop.turn)
        STORE(poller->is_concurrent, true);
    STORE(poller->is_shared, true);
    STORE(poller->has_turns, !LOAD(poller->is_concurrent));
    STORE(poller->is_polled, true);
}

static void places_add(uintptr_t sp, int64_t ticks)
{
    if (ticks >= (int64_t)LOAD(traffic_rules.slow_ticks) && sp > event_loop.outermost_sp)
        event_loop.outermost_sp = sp;
    int64_t lead = event_loop.usual_lead_ticks + (sp == event_loop.usual_sp ? ticks : -ticks);
    if (lead < 0)
        event_loop.usual_sp = sp;
    event_loop.usual_lead_ticks = lead < 0 ? -lead : lead;
}

/* A scheduler parks from its own loop, and a callback that it has called blocks further down. */
static bool place_is_parks(uintptr_t sp)
{
    return sp + (sp == event_loop.usual_sp ? PARK_SLACK_BYTES : 0) >= event_loop.outermost_sp;
}

void loop_end_if_parked(uint64_t start_ticks, uintptr_t sp)
{
    const struct poller *poller = poller_of((int)(event_loop.turn >> 32));
    uint64_t turn = LOAD(poller->turn);
    if (event_loop.woken_ticks == 0 || turn == event_loop.turn ||
        turn >> 32 != event_loop.turn >> 32 || LOAD(poller->is_concurrent) ||
        call_rules.threshold_ticks[CALL_LOOP_BUSY] == 0)
        return;
    uint64_t now_ticks = recorder_now();
    places_add(sp, (int64_t)ticks_between(start_ticks, now_ticks));
    if (!place_is_parks(sp))
        return;
    traffic_end_reply();
    if (call_is_long(event_loop.woken_ticks, start_ticks,
                     call_rules.threshold_ticks[CALL_LOOP_BUSY]))
        loop_busy_record(event_loop.woken_ticks, start_ticks, event_loop.ready);
    event_loop.woken_ticks = now_ticks;
    event_loop.ready = 0;
}

void poller_add(int epoll, int descriptor, const struct epoll_event *event)
{
    const struct stream *stream = stream_entry(descriptor);
    if (stream != NULL && LOAD(stream->role) == STREAM_ACCEPTED) {
        event_loop.watches_several = event_loop.watched_stream != NULL;
        event_loop.watched_stream = stream;
        event_loop.watching_epoll = epoll;
        event_loop.has_slept_watching = false;
    }
    if (stream != NULL && LOAD(stream->role) == STREAM_EVENTFD && (event->events & EPOLLET)) {
        STORE(poller_of(epoll)->waker_data, event->data.u64);
        STORE(poller_of(epoll)->waker, descriptor + 1);
    }
}

void poller_find_waker(int descriptor, const struct epoll_event *events, int count)
{
    const struct poller *poller = poller_of(descriptor);
    event_loop.has_slept_watching |= descriptor == event_loop.watching_epoll;
    int waker = LOAD(poller->waker) - 1;
    for (int i = 0; waker >= 0 && i < count; i++)
        if (events[i].data.u64 == LOAD(poller->waker_data))
            traffic_woken_by(waker);
}

/* What is known of an epoll descriptor, and of the loop of a thread that waits on one. Safe in a
 * signal handler; keeps errno.
 *
 * In runtimes such as tokio and asio the threads of a pool take turns at one epoll, and the others
 * park on a condition or a futex until there is work. That is as idle as the poll itself.
 */
#pragma once

#include "lib/probes/streams/traffic.h"

#include <sys/epoll.h>

enum {
    POLLER_COUNT = 64
};

/* Descriptors that are equal modulo POLLER_COUNT displace each other, and nothing is learned. */
struct poller {
    _Alignas(64) _Atomic uint64_t turn; /* the descriptor << 32 | the last thread's tag */
    _Atomic bool is_shared;             /* several threads have polled */
    _Atomic bool is_polled;             /* kept up only if it is shared */
    _Atomic bool is_concurrent;         /* several have polled at once, so none parks for a turn */
    _Atomic bool has_turns;             /* it is shared, and not concurrent */

    /* An eventfd that is never read, as mio's waker, and what its events carry. */
    _Atomic int32_t waker; /* the descriptor plus one, or 0 */
    _Atomic uint64_t waker_data;
};

extern struct poller pollers[POLLER_COUNT] TRAFFIC_EXPORT(pollers);

struct event_loop {
    uint64_t woken_ticks; /* 0 unless the last wait was timed, and has returned */
    uint64_t turn;        /* as in its poller; 0 if it has never used epoll */
    int ready;

    /* The stack pointers of its waits while another thread had the turn. */
    uintptr_t outermost_sp; /* of the long ones */
    uintptr_t usual_sp;     /* by a majority vote of the time */
    int64_t usual_lead_ticks;

    /* The accepted socket that it last added to an epoll. */
    const struct stream *watched_stream;
    int watching_epoll;
    bool watches_several;
    bool has_slept_watching; /* in that epoll */
};

extern THREAD_LOCAL struct event_loop event_loop TRAFFIC_EXPORT(event_loop);

static inline struct poller *poller_of(int descriptor)
{
    return &pollers[(unsigned)descriptor % POLLER_COUNT];
}

void poller_take_turn(struct poller *poller) TRAFFIC_EXPORT(poller_take_turn);

static inline void poller_enter(int descriptor)
{
    struct poller *poller = poller_of(descriptor);
    event_loop.turn = (uint64_t)descriptor << 32 | traffic_thread_tag();
    if (UNLIKELY(LOAD(poller->turn) != event_loop.turn || LOAD(poller->is_shared)))
        poller_take_turn(poller);
}

static inline void poller_leave(int descriptor)
{
    struct poller *poller = poller_of(descriptor);
    if (UNLIKELY(LOAD(poller->is_shared)))
        STORE(poller->is_polled, false);
}

/* A thread with one client, for which it waits in one epoll, is not idle in another: that is how
 * PostgreSQL waits for a lock. `epoll` is negative for a poll or a select. */
static inline bool loop_waits_within_request(int epoll)
{
    return traffic.shown_stream == event_loop.watched_stream && !event_loop.watches_several &&
           event_loop.has_slept_watching && epoll >= 0 && epoll != event_loop.watching_epoll &&
           !traffic.found_no_more;
}

/* After epoll_ctl() has added a descriptor. A connection's `event` is not read, since the thread
 * that serves it may have freed it by now. */
void poller_add(int epoll, int descriptor, const struct epoll_event *event)
    TRAFFIC_EXPORT(poller_add);

/* After a long wait that gave these events. */
void poller_find_waker(int descriptor, const struct epoll_event *events, int count)
    TRAFFIC_EXPORT(poller_find_waker);

void loop_end_if_parked(uint64_t start_ticks, uintptr_t sp) TRAFFIC_EXPORT(loop_end_if_parked);

/* After a wait for a lock, a condition, a semaphore or a futex. */
static inline void loop_note_wait(uint64_t start_ticks, uintptr_t sp)
{
    if (UNLIKELY(event_loop.turn != 0))
        loop_end_if_parked(start_ticks, sp);
}

/* Times the waits of event loops, and the busy stretches between them. A stretch is a marker of its
 * own, so it is exact however many waits were too short to record. */
#include "lib/interpose/essential/timed.h"

#include "lib/probes/streams/pollers.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/select.h>

/* A thread that has used epoll calls poll to wait for one thing in the midst of its work. */
static inline bool is_inner_wait(int epoll)
{
    return epoll < 0 && event_loop.turn != 0;
}

/* The stretch ends where the wait starts, so the two share a reading of the clock. */
static inline void loop_enter(int epoll, const struct timed_call *timed)
{
    if (UNLIKELY(traffic.shown_stream != NULL) && !loop_waits_within_request(epoll))
        traffic_hide_request();
    if (is_inner_wait(epoll))
        return;
    if (traffic.reply_start_ticks != 0)
        traffic_end_reply();
    if (event_loop.woken_ticks != 0 &&
        call_is_long(event_loop.woken_ticks, timed->start_ticks, call_threshold(CALL_LOOP_BUSY)))
        tacho_runtime_hooks_.loop_busy_record(event_loop.woken_ticks, timed->start_ticks,
                                              event_loop.ready);
    event_loop.woken_ticks = 0;
    if (epoll >= 0)
        poller_enter(epoll);
}

static inline void loop_leave(int epoll, const struct epoll_event *events,
                              const struct timed_call *timed)
{
    traffic_after_wait(timed->start_ticks, timed->end_ticks, timed->result > 0);
    if (is_inner_wait(epoll))
        return;
    if (epoll >= 0) {
        poller_leave(epoll);
        if (UNLIKELY(traffic.slept_ticks != 0))
            poller_find_waker(epoll, events, (int)timed->result);
    }
    event_loop.woken_ticks = timed->was_recorded ? call_now() : timed->end_ticks;
    event_loop.ready = (int)timed->result;
}

#define LOOP_EPOLL_DESCRIPTOR fd
#define LOOP_EPOLL_EVENTS events
#define LOOP_POLL_DESCRIPTOR (-1)
#define LOOP_POLL_EVENTS NULL

/* NOLINTBEGIN(bugprone-macro-parentheses,bugprone-reserved-identifier) */
#define WRAP_LOOP_AS(WAIT, family, name, shown, parameters, arguments, object)   \
    int name parameters;                                                         \
    REAL(name)                                                                   \
    WRAPPER int name parameters                                                  \
    {                                                                            \
        if ((call_threshold(CALL_LOOP_BUSY) | call_threshold(CALL_LOOP)) == 0 && \
            !calls_are_noted() && !traffic_is_followed()) {                      \
            event_loop.woken_ticks = 0;                                          \
            return SLEEP_GUARDED(true, WAIT(real_##name() arguments));           \
        }                                                                        \
        struct timed_call timed;                                                 \
        timed_init(&timed, CALL_LOOP, WAIT_CALL_##shown, (uintptr_t)(object));   \
        timed.has_marker = true;                                                 \
        call_begin(&timed);                                                      \
        loop_enter(family##_DESCRIPTOR, &timed);                                 \
        timed.result = SLEEP_GUARDED(true, WAIT(real_##name() arguments));       \
        call_end(&timed);                                                        \
        loop_leave(family##_DESCRIPTOR, family##_EVENTS, &timed);                \
        return (int)timed.result;                                                \
    }
#define WRAP_LOOP(WAIT, family, name, ...) WRAP_LOOP_AS(WAIT, family, name, name, __VA_ARGS__)

WRAP_LOOP(PLAIN_WAIT, LOOP_EPOLL, epoll_wait,
          (int fd, struct epoll_event *events, int count, int timeout_ms),
          (fd, events, count, timeout_ms), 0)
WRAP_LOOP(MASKED_WAIT, LOOP_EPOLL, epoll_pwait,
          (int fd, struct epoll_event *events, int count, int timeout_ms, const sigset_t *mask),
          (fd, events, count, timeout_ms, mask), 0)
WRAP_LOOP(MASKED_WAIT, LOOP_EPOLL, epoll_pwait2,
          (int fd, struct epoll_event *events, int count, const struct timespec *timeout,
           const sigset_t *mask),
          (fd, events, count, timeout, mask), 0)

WRAP_LOOP(PLAIN_WAIT, LOOP_POLL, poll, (struct pollfd * fds, nfds_t count, int timeout_ms),
          (fds, count, timeout_ms), count == 1 ? fds : NULL)
WRAP_LOOP(MASKED_WAIT, LOOP_POLL, ppoll,
          (struct pollfd * fds, nfds_t count, const struct timespec *timeout, const sigset_t *mask),
          (fds, count, timeout, mask), count == 1 ? fds : NULL)
WRAP_LOOP_AS(PLAIN_WAIT, LOOP_POLL, __poll_chk, poll,
             (struct pollfd * fds, nfds_t count, int timeout_ms, size_t room),
             (fds, count, timeout_ms, room), count == 1 ? fds : NULL)
WRAP_LOOP_AS(MASKED_WAIT, LOOP_POLL, __ppoll_chk, ppoll,
             (struct pollfd * fds, nfds_t count, const struct timespec *timeout,
              const sigset_t *mask, size_t room),
             (fds, count, timeout, mask, room), count == 1 ? fds : NULL)

WRAP_LOOP(PLAIN_WAIT, LOOP_POLL, select,
          (int count, fd_set *reads, fd_set *writes, fd_set *others, struct timeval *timeout),
          (count, reads, writes, others, timeout), 0)
WRAP_LOOP(MASKED_WAIT, LOOP_POLL, pselect,
          (int count, fd_set *reads, fd_set *writes, fd_set *others, const struct timespec *timeout,
           const sigset_t *mask),
          (count, reads, writes, others, timeout, mask), 0)
/* NOLINTEND(bugprone-macro-parentheses,bugprone-reserved-identifier) */

REAL(epoll_ctl)

WRAPPER int epoll_ctl(int epoll, int operation, int descriptor, struct epoll_event *event)
{
    int result = real_epoll_ctl()(epoll, operation, descriptor, event);
    if (result == 0 && operation == EPOLL_CTL_ADD)
        poller_add(epoll, descriptor, event);
    return result;
}

/* Times the waits of event loops, and the busy stretches between them. A stretch is a marker of its
 * own, so it is exact however many waits were too short to record. */
#include "lib/interpose/preload/timed.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/select.h>

enum loop_rank {
    LOOP_POLL,
    LOOP_EPOLL
};

static THREAD_LOCAL struct {
    uint64_t woken_ticks; /* 0 unless the last wait was timed, and has returned */
    int ready;
    /* A thread that has used epoll calls poll to wait for one thing in the midst of its work. */
    enum loop_rank rank;
} loop;

/* Returns the start of the wait, or 0 if nothing is recorded. */
static inline uint64_t loop_enter(enum loop_rank rank)
{
    uint64_t threshold_ticks = call_threshold(CALL_LOOP_BUSY);
    uint64_t now_ticks = (threshold_ticks | call_threshold(CALL_LOOP)) != 0 ? call_now() : 0;
    if (rank < loop.rank)
        return now_ticks;
    if (threshold_ticks != 0 && loop.woken_ticks != 0 &&
        call_is_long(loop.woken_ticks, now_ticks, threshold_ticks))
        tacho_runtime_hooks_.call_record(&(struct timed_call){.kind = CALL_LOOP_BUSY,
                                                              .start_ticks = loop.woken_ticks,
                                                              .end_ticks = now_ticks,
                                                              .result = loop.ready});
    loop.woken_ticks = 0;
    loop.rank = rank;
    return now_ticks;
}

static inline void loop_leave(enum loop_rank rank, const char *call, uint64_t start_ticks,
                              int ready, uintptr_t caller_sp)
{
    uint64_t now_ticks = call_now();
    uint64_t threshold_ticks = call_threshold(CALL_LOOP);
    if (threshold_ticks != 0 && call_is_long(start_ticks, now_ticks, threshold_ticks)) {
        tacho_runtime_hooks_.call_record(&(struct timed_call){.kind = CALL_LOOP,
                                                              .call = call,
                                                              .start_ticks = start_ticks,
                                                              .end_ticks = now_ticks,
                                                              .caller_sp = caller_sp,
                                                              .result = ready});
        now_ticks = call_now();
    }
    if (rank == loop.rank) {
        loop.woken_ticks = now_ticks;
        loop.ready = ready;
    }
}

/* NOLINTBEGIN(bugprone-macro-parentheses,bugprone-reserved-identifier) */
#define WRAP_LOOP_AS(WAIT, rank, name, shown, parameters, arguments)                    \
    int name parameters;                                                                \
    REAL(name)                                                                          \
    WRAPPER int name parameters                                                         \
    {                                                                                   \
        uint64_t start_ticks = loop_enter(rank);                                        \
        if (start_ticks == 0)                                                           \
            return SLEEP_GUARDED(true, WAIT(real_##name() arguments));                  \
        int ready = SLEEP_GUARDED(true, WAIT(real_##name() arguments));                 \
        loop_leave(rank, #shown, start_ticks, ready, (uintptr_t)__builtin_dwarf_cfa()); \
        return ready;                                                                   \
    }
#define WRAP_LOOP(WAIT, rank, name, ...) WRAP_LOOP_AS(WAIT, rank, name, name, __VA_ARGS__)

WRAP_LOOP(PLAIN_WAIT, LOOP_EPOLL, epoll_wait,
          (int fd, struct epoll_event *events, int count, int timeout_ms),
          (fd, events, count, timeout_ms))
WRAP_LOOP(MASKED_WAIT, LOOP_EPOLL, epoll_pwait,
          (int fd, struct epoll_event *events, int count, int timeout_ms, const sigset_t *mask),
          (fd, events, count, timeout_ms, mask))
WRAP_LOOP(MASKED_WAIT, LOOP_EPOLL, epoll_pwait2,
          (int fd, struct epoll_event *events, int count, const struct timespec *timeout,
           const sigset_t *mask),
          (fd, events, count, timeout, mask))

WRAP_LOOP(PLAIN_WAIT, LOOP_POLL, poll, (struct pollfd * fds, nfds_t count, int timeout_ms),
          (fds, count, timeout_ms))
WRAP_LOOP(MASKED_WAIT, LOOP_POLL, ppoll,
          (struct pollfd * fds, nfds_t count, const struct timespec *timeout, const sigset_t *mask),
          (fds, count, timeout, mask))
WRAP_LOOP_AS(PLAIN_WAIT, LOOP_POLL, __poll_chk, poll,
             (struct pollfd * fds, nfds_t count, int timeout_ms, size_t room),
             (fds, count, timeout_ms, room))
WRAP_LOOP_AS(MASKED_WAIT, LOOP_POLL, __ppoll_chk, ppoll,
             (struct pollfd * fds, nfds_t count, const struct timespec *timeout,
              const sigset_t *mask, size_t room),
             (fds, count, timeout, mask, room))

WRAP_LOOP(PLAIN_WAIT, LOOP_POLL, select,
          (int count, fd_set *reads, fd_set *writes, fd_set *others, struct timeval *timeout),
          (count, reads, writes, others, timeout))
WRAP_LOOP(MASKED_WAIT, LOOP_POLL, pselect,
          (int count, fd_set *reads, fd_set *writes, fd_set *others, const struct timespec *timeout,
           const sigset_t *mask),
          (count, reads, writes, others, timeout, mask))
/* NOLINTEND(bugprone-macro-parentheses,bugprone-reserved-identifier) */

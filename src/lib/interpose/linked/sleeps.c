/* Guards and notes, in a program that is only linked, the calls that the preload library times. */
#include "lib/interpose/essential/noted.h"
#include "lib/interpose/essential/transfers.h"

/* As WRAP_NOTED_IF(), for lib/probes/streams/traffic.h too. `after` can use `timed`. */
#define WRAP_FOLLOWED(WAIT, name, shown, kind, object, before, after)                   \
    static long (*_Atomic next_##name)(WORDS);                                          \
    WRAPPER long wrapper_##name(WORDS) __asm__(#name);                                  \
    long wrapper_##name(WORDS)                                                          \
    {                                                                                   \
        if (next_##name == NULL)                                                        \
            next_##name = real_find(#name);                                             \
        long (*next)(WORDS) = next_##name;                                              \
        bool is_wait = (kind) == CALL_LOOP;                                             \
        if (traffic_is_followed() || calls_are_noted()) {                               \
            before;                                                                     \
            struct timed_call timed;                                                    \
            timed_init(&timed, kind, WAIT_CALL_##shown, (uintptr_t)(object));           \
            long result = CALL_TIMED(&timed, is_wait, WAIT(next(a, b, c, d, e, f, g))); \
            after;                                                                      \
            return result;                                                              \
        }                                                                               \
        if ((kind) == CALL_ACCEPT || (kind) == CALL_CONNECT) {                          \
            const struct timed_call timed = {0};                                        \
            long result = SLEEP_GUARDED(false, next(a, b, c, d, e, f, g));              \
            (void)timed;                                                                \
            after;                                                                      \
            return result;                                                              \
        }                                                                               \
        if (is_wait || sleep_guard.is_needed)                                           \
            return SLEEP_GUARDED(is_wait, WAIT(next(a, b, c, d, e, f, g)));             \
        return next(a, b, c, d, e, f, g);                                               \
    }

#define WRAP_LOOP(WAIT, name, shown, object)                                 \
    WRAP_FOLLOWED(WAIT, name, shown, CALL_LOOP, object, traffic_turn_away(), \
                  traffic_after_wait(timed.start_ticks, timed.end_ticks, (int)result > 0))
#define WRAP_READ(name, shown, flags)                                                 \
    WRAP_FOLLOWED(PLAIN_WAIT, name, shown, CALL_READ, a, traffic_before_read((int)a), \
                  read_note((int)a, (int)(flags), result, timed.start_ticks, timed.end_ticks))
#define WRAP_WRITE(name, shown, size)                                              \
    WRAP_FOLLOWED(PLAIN_WAIT, name, shown, CALL_WRITE, a, ,                        \
                  write_note((int)a, WRITE_IS_CUT(result, (size_t)(size)), result, \
                             timed.start_ticks, timed.end_ticks))
#define WRAP_ACCEPT(name)                                                      \
    WRAP_FOLLOWED(PLAIN_WAIT, name, name, CALL_ACCEPT, a, traffic_turn_away(), \
                  accept_note((int)result))

/* NOLINTBEGIN(performance-no-int-to-ptr): the arguments come as words. */
static inline size_t list_bytes(long parts, long count)
{
    return vectors_bytes((const struct iovec *)parts, (unsigned)count);
}

static inline size_t message_bytes(long address)
{
    const struct msghdr *message = (const struct msghdr *)address;
    return vectors_bytes(message->msg_iov, message->msg_iovlen);
}
/* NOLINTEND(performance-no-int-to-ptr) */

WRAP_NOTED(clock_nanosleep, clock_nanosleep, CALL_SLEEP, true, 0)
WRAP_NOTED(nanosleep, nanosleep, CALL_SLEEP, true, 0)
WRAP_NOTED(usleep, usleep, CALL_SLEEP, true, 0)
WRAP_NOTED(thrd_sleep, thrd_sleep, CALL_SLEEP, true, 0)
WRAP_LOOP(PLAIN_WAIT, epoll_wait, epoll_wait, 0)
WRAP_LOOP(MASKED_WAIT, epoll_pwait, epoll_pwait, 0)
WRAP_LOOP(MASKED_WAIT, epoll_pwait2, epoll_pwait2, 0)
WRAP_LOOP(PLAIN_WAIT, poll, poll, b == 1 ? a : 0)
WRAP_LOOP(MASKED_WAIT, ppoll, ppoll, b == 1 ? a : 0)
WRAP_LOOP(PLAIN_WAIT, __poll_chk, poll, b == 1 ? a : 0)
WRAP_LOOP(MASKED_WAIT, __ppoll_chk, ppoll, b == 1 ? a : 0)
WRAP_LOOP(PLAIN_WAIT, select, select, 0)
WRAP_LOOP(MASKED_WAIT, pselect, pselect, 0)

WRAP_NOTED(sleep, sleep, CALL_SLEEP, false, 0)
WRAP_READ(read, read, 0)
WRAP_READ(readv, readv, 0)
WRAP_READ(recv, recv, d)
WRAP_READ(recvfrom, recvfrom, d)
WRAP_READ(recvmsg, recvmsg, c)
WRAP_WRITE(write, write, c)
WRAP_WRITE(writev, writev, list_bytes(b, c))
WRAP_WRITE(send, send, c)
WRAP_WRITE(sendto, sendto, c)
WRAP_WRITE(sendmsg, sendmsg, message_bytes(b))
WRAP_WRITE(sendfile, sendfile, 0)
WRAP_WRITE(sendfile64, sendfile, 0)
WRAP_ACCEPT(accept)
WRAP_ACCEPT(accept4)
WRAP_FOLLOWED(PLAIN_WAIT, connect, connect, CALL_CONNECT, a, ,
              connect_note((int)a, (int)result, timed.start_ticks))
WRAP_READ(__read_chk, read, 0)
WRAP_READ(__recv_chk, recv, e)
WRAP_READ(__recvfrom_chk, recvfrom, e)
WRAP_NOTED(pread, pread, CALL_READ, false, a)
WRAP_NOTED(pread64, pread, CALL_READ, false, a)
WRAP_NOTED(pwrite, pwrite, CALL_WRITE, false, a)
WRAP_NOTED(pwrite64, pwrite, CALL_WRITE, false, a)
WRAP_NOTED(fsync, fsync, CALL_SYNC, false, a)
WRAP_NOTED(fdatasync, fdatasync, CALL_SYNC, false, a)

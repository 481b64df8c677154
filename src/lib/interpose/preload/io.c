/* Times calls on files and sockets. */
#include "lib/interpose/essential/timed.h"

#include "lib/interpose/essential/transfers.h"

#include <fcntl.h>
#include <stdarg.h>
#include <sys/eventfd.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#define WRAP_IO_AS(which, type, name, shown, parameters, arguments) \
    WRAP_TIMED_AS(which, type, name, shown, parameters, arguments, fd)
#define WRAP_IO(which, type, name, ...) WRAP_IO_AS(which, type, name, name, __VA_ARGS__)

/* Also defines NAME64, which is the same function on a 64-bit system. */
#define WRAP_IO_64(which, name, ...)           \
    WRAP_IO(which, ssize_t, name, __VA_ARGS__) \
    WRAP_IO_AS(which, ssize_t, name##64, name, __VA_ARGS__)

/* NOLINTBEGIN(bugprone-macro-parentheses): parameters and arguments bring their own. */

/* For a call that can be on a pipe or a socket. `after` can use `timed`. */
#define WRAP_FOLLOWED(which, type, name, shown, parameters, arguments, before, after)           \
    type name parameters;                                                                       \
    REAL(name)                                                                                  \
    WRAPPER type name parameters                                                                \
    {                                                                                           \
        struct timed_call timed;                                                                \
        type result;                                                                            \
        if (LIKELY(traffic_is_followed()) || call_threshold(which) != 0 || calls_are_noted()) { \
            before;                                                                             \
            timed_init(&timed, which, WAIT_CALL_##shown, (uintptr_t)fd);                        \
            timed.has_marker = true;                                                            \
            result = CALL_TIMED(&timed, false, real_##name() arguments);                        \
        } else {                                                                                \
            timed.start_ticks = timed.end_ticks = 0;                                            \
            result = SLEEP_GUARDED(false, real_##name() arguments);                             \
        }                                                                                       \
        after;                                                                                  \
        return result;                                                                          \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

#define WRAP_READ(name, shown, parameters, arguments, flags)                                       \
    WRAP_FOLLOWED(CALL_READ, ssize_t, name, shown, parameters, arguments, traffic_before_read(fd), \
                  read_note(fd, flags, result, timed.start_ticks, timed.end_ticks))
#define WRAP_WRITE(name, shown, parameters, arguments, size)       \
    WRAP_FOLLOWED(                                                 \
        CALL_WRITE, ssize_t, name, shown, parameters, arguments, , \
        write_note(fd, WRITE_IS_CUT(result, size), result, timed.start_ticks, timed.end_ticks))
#define WRAP_ACCEPT(name, ...)                                                    \
    WRAP_FOLLOWED(CALL_ACCEPT, int, name, name, __VA_ARGS__, traffic_turn_away(), \
                  accept_note(result))

#define WRAP_VECTORS_AT(which, name)                                                     \
    WRAP_IO_64(which, p##name, (int fd, const struct iovec *parts, int count, off_t at), \
               (fd, parts, count, at))                                                   \
    WRAP_IO(which, ssize_t, p##name##2,                                                  \
            (int fd, const struct iovec *parts, int count, off_t at, int flags),         \
            (fd, parts, count, at, flags))                                               \
    WRAP_IO_AS(which, ssize_t, p##name##64v2, p##name##2,                                \
               (int fd, const struct iovec *parts, int count, off_t at, int flags),      \
               (fd, parts, count, at, flags))

WRAP_READ(read, read, (int fd, void *data, size_t size), (fd, data, size), 0)
WRAP_READ(readv, readv, (int fd, const struct iovec *parts, int count), (fd, parts, count), 0)
WRAP_READ(recv, recv, (int fd, void *data, size_t size, int flags), (fd, data, size, flags), flags)
WRAP_READ(recvfrom, recvfrom,
          (int fd, void *data, size_t size, int flags, __SOCKADDR_ARG from, socklen_t *from_size),
          (fd, data, size, flags, from, from_size), flags)
WRAP_READ(recvmsg, recvmsg, (int fd, struct msghdr *message, int flags), (fd, message, flags),
          flags)
WRAP_IO_64(CALL_READ, pread, (int fd, void *data, size_t size, off_t at), (fd, data, size, at))
WRAP_VECTORS_AT(CALL_READ, readv)

WRAP_WRITE(write, write, (int fd, const void *data, size_t size), (fd, data, size), size)
WRAP_WRITE(writev, writev, (int fd, const struct iovec *parts, int count), (fd, parts, count),
           vectors_bytes(parts, (size_t)count))
WRAP_WRITE(send, send, (int fd, const void *data, size_t size, int flags), (fd, data, size, flags),
           size)
WRAP_WRITE(sendto, sendto,
           (int fd, const void *data, size_t size, int flags, __CONST_SOCKADDR_ARG to,
            socklen_t to_size),
           (fd, data, size, flags, to, to_size), size)
WRAP_WRITE(sendmsg, sendmsg, (int fd, const struct msghdr *message, int flags),
           (fd, message, flags), vectors_bytes(message->msg_iov, message->msg_iovlen))
/* A file may be shorter than the size, so only EAGAIN tells that there is more to come. */
WRAP_WRITE(sendfile, sendfile, (int fd, int from, off_t *at, size_t size), (fd, from, at, size), 0)
WRAP_WRITE(sendfile64, sendfile, (int fd, int from, off_t *at, size_t size), (fd, from, at, size),
           0)
WRAP_IO_64(CALL_WRITE, pwrite, (int fd, const void *data, size_t size, off_t at),
           (fd, data, size, at))
WRAP_VECTORS_AT(CALL_WRITE, writev)

/* libc's own reach read and write by an inner call. */
WRAP_FOLLOWED(CALL_READ, int, eventfd_read, read, (int fd, eventfd_t *count), (fd, count), ,
              read_note(fd, 0, result == 0 ? (long)sizeof *count : -1, timed.start_ticks,
                        timed.end_ticks))
WRAP_FOLLOWED(CALL_WRITE, int, eventfd_write, write, (int fd, eventfd_t count), (fd, count), ,
              write_note(fd, false, result == 0 ? (long)sizeof count : -1, timed.start_ticks,
                         timed.end_ticks))

WRAP_IO(CALL_SYNC, int, fsync, (int fd), (fd))
WRAP_IO(CALL_SYNC, int, fdatasync, (int fd), (fd))
WRAP_IO(CALL_SYNC, int, sync_file_range, (int fd, off_t at, off_t size, unsigned flags),
        (fd, at, size, flags))

WRAP_FOLLOWED(CALL_CONNECT, int, connect, connect,
              (int fd, __CONST_SOCKADDR_ARG to, socklen_t to_size), (fd, to, to_size), ,
              connect_note(fd, result, timed.start_ticks))
WRAP_ACCEPT(accept, (int fd, __SOCKADDR_ARG from, socklen_t *from_size), (fd, from, from_size))
WRAP_ACCEPT(accept4, (int fd, __SOCKADDR_ARG from, socklen_t *from_size, int flags),
            (fd, from, from_size, flags))

static mode_t mode_of(int flags, va_list rest)
{
    return (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
}

static inline int open_note(int descriptor, uint64_t ticks)
{
    if (descriptor >= 0)
        traffic_begin(descriptor, STREAM_OPENED, ticks);
    return descriptor;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): parameters and arguments bring their own. */
#define WRAP_OPEN(name, shown, parameters, arguments)                           \
    REAL(name)                                                                  \
    WRAPPER int name parameters                                                 \
    {                                                                           \
        va_list rest;                                                           \
        va_start(rest, flags);                                                  \
        mode_t mode = mode_of(flags, rest);                                     \
        va_end(rest);                                                           \
        if (call_threshold(CALL_OPEN) == 0 && !calls_are_noted())               \
            return open_note(SLEEP_GUARDED(false, real_##name() arguments), 0); \
        struct timed_call timed;                                                \
        timed_init(&timed, CALL_OPEN, WAIT_CALL_##shown, (uintptr_t)path);      \
        timed.has_marker = true;                                                \
        int result = CALL_TIMED(&timed, false, real_##name() arguments);        \
        return open_note(result, timed.end_ticks);                              \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

WRAP_OPEN(open, open, (const char *path, int flags, ...), (path, flags, mode))
WRAP_OPEN(open64, open, (const char *path, int flags, ...), (path, flags, mode))
WRAP_OPEN(openat, openat, (int base, const char *path, int flags, ...), (base, path, flags, mode))
WRAP_OPEN(openat64, openat, (int base, const char *path, int flags, ...), (base, path, flags, mode))

/* What _FORTIFY_SOURCE makes of the calls above. The real ones do the checking. */
/* NOLINTBEGIN(bugprone-reserved-identifier) */
WRAP_READ(__read_chk, read, (int fd, void *data, size_t size, size_t room), (fd, data, size, room),
          0)
WRAP_IO_AS(CALL_READ, ssize_t, __pread_chk, pread,
           (int fd, void *data, size_t size, off_t at, size_t room), (fd, data, size, at, room))
WRAP_IO_AS(CALL_READ, ssize_t, __pread64_chk, pread,
           (int fd, void *data, size_t size, off_t at, size_t room), (fd, data, size, at, room))
WRAP_READ(__recv_chk, recv, (int fd, void *data, size_t size, size_t room, int flags),
          (fd, data, size, room, flags), flags)
WRAP_READ(__recvfrom_chk, recvfrom,
          (int fd, void *data, size_t size, size_t room, int flags, __SOCKADDR_ARG from,
           socklen_t *from_size),
          (fd, data, size, room, flags, from, from_size), flags)
WRAP_TIMED_AS(CALL_OPEN, int, __open_2, open, (const char *path, int flags), (path, flags), path)
WRAP_TIMED_AS(CALL_OPEN, int, __open64_2, open, (const char *path, int flags), (path, flags), path)
WRAP_TIMED_AS(CALL_OPEN, int, __openat_2, openat, (int base, const char *path, int flags),
              (base, path, flags), path)
WRAP_TIMED_AS(CALL_OPEN, int, __openat64_2, openat, (int base, const char *path, int flags),
              (base, path, flags), path)
/* NOLINTEND(bugprone-reserved-identifier) */

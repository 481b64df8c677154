/* Times calls on files and sockets. */
#include "lib/interpose/preload/timed.h"

#include <fcntl.h>
#include <stdarg.h>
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

#define WRAP_VECTORS(which, name)                                                        \
    WRAP_IO(which, ssize_t, name, (int fd, const struct iovec *parts, int count),        \
            (fd, parts, count))                                                          \
    WRAP_IO_64(which, p##name, (int fd, const struct iovec *parts, int count, off_t at), \
               (fd, parts, count, at))                                                   \
    WRAP_IO(which, ssize_t, p##name##2,                                                  \
            (int fd, const struct iovec *parts, int count, off_t at, int flags),         \
            (fd, parts, count, at, flags))                                               \
    WRAP_IO_AS(which, ssize_t, p##name##64v2, p##name##2,                                \
               (int fd, const struct iovec *parts, int count, off_t at, int flags),      \
               (fd, parts, count, at, flags))

WRAP_IO(CALL_READ, ssize_t, read, (int fd, void *data, size_t size), (fd, data, size))
WRAP_IO_64(CALL_READ, pread, (int fd, void *data, size_t size, off_t at), (fd, data, size, at))
WRAP_VECTORS(CALL_READ, readv)
WRAP_IO(CALL_READ, ssize_t, recv, (int fd, void *data, size_t size, int flags),
        (fd, data, size, flags))
WRAP_IO(CALL_READ, ssize_t, recvfrom,
        (int fd, void *data, size_t size, int flags, __SOCKADDR_ARG from, socklen_t *from_size),
        (fd, data, size, flags, from, from_size))
WRAP_IO(CALL_READ, ssize_t, recvmsg, (int fd, struct msghdr *message, int flags),
        (fd, message, flags))

WRAP_IO(CALL_WRITE, ssize_t, write, (int fd, const void *data, size_t size), (fd, data, size))
WRAP_IO_64(CALL_WRITE, pwrite, (int fd, const void *data, size_t size, off_t at),
           (fd, data, size, at))
WRAP_VECTORS(CALL_WRITE, writev)
WRAP_IO(CALL_WRITE, ssize_t, send, (int fd, const void *data, size_t size, int flags),
        (fd, data, size, flags))
WRAP_IO(CALL_WRITE, ssize_t, sendto,
        (int fd, const void *data, size_t size, int flags, __CONST_SOCKADDR_ARG to,
         socklen_t to_size),
        (fd, data, size, flags, to, to_size))
WRAP_IO(CALL_WRITE, ssize_t, sendmsg, (int fd, const struct msghdr *message, int flags),
        (fd, message, flags))
WRAP_IO_64(CALL_WRITE, sendfile, (int fd, int from, off_t *at, size_t size), (fd, from, at, size))

WRAP_IO(CALL_SYNC, int, fsync, (int fd), (fd))
WRAP_IO(CALL_SYNC, int, fdatasync, (int fd), (fd))
WRAP_IO(CALL_SYNC, int, sync_file_range, (int fd, off_t at, off_t size, unsigned flags),
        (fd, at, size, flags))

WRAP_IO(CALL_CONNECT, int, connect, (int fd, __CONST_SOCKADDR_ARG to, socklen_t to_size),
        (fd, to, to_size))
WRAP_IO(CALL_ACCEPT, int, accept, (int fd, __SOCKADDR_ARG from, socklen_t *from_size),
        (fd, from, from_size))
WRAP_IO(CALL_ACCEPT, int, accept4, (int fd, __SOCKADDR_ARG from, socklen_t *from_size, int flags),
        (fd, from, from_size, flags))

static mode_t mode_of(int flags, va_list rest)
{
    return (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): parameters and arguments bring their own. */
#define WRAP_OPEN(name, shown, parameters, arguments)                                 \
    REAL(name)                                                                        \
    WRAPPER int name parameters                                                       \
    {                                                                                 \
        va_list rest;                                                                 \
        va_start(rest, flags);                                                        \
        mode_t mode = mode_of(flags, rest);                                           \
        va_end(rest);                                                                 \
        RETURN_TIMED(CALL_OPEN, WAIT_CALL_##shown, real_##name() arguments, path, 0); \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

WRAP_OPEN(open, open, (const char *path, int flags, ...), (path, flags, mode))
WRAP_OPEN(open64, open, (const char *path, int flags, ...), (path, flags, mode))
WRAP_OPEN(openat, openat, (int base, const char *path, int flags, ...), (base, path, flags, mode))
WRAP_OPEN(openat64, openat, (int base, const char *path, int flags, ...), (base, path, flags, mode))

/* What _FORTIFY_SOURCE makes of the calls above. The real ones do the checking. */
/* NOLINTBEGIN(bugprone-reserved-identifier) */
WRAP_IO_AS(CALL_READ, ssize_t, __read_chk, read, (int fd, void *data, size_t size, size_t room),
           (fd, data, size, room))
WRAP_IO_AS(CALL_READ, ssize_t, __pread_chk, pread,
           (int fd, void *data, size_t size, off_t at, size_t room), (fd, data, size, at, room))
WRAP_IO_AS(CALL_READ, ssize_t, __pread64_chk, pread,
           (int fd, void *data, size_t size, off_t at, size_t room), (fd, data, size, at, room))
WRAP_IO_AS(CALL_READ, ssize_t, __recv_chk, recv,
           (int fd, void *data, size_t size, size_t room, int flags), (fd, data, size, room, flags))
WRAP_IO_AS(CALL_READ, ssize_t, __recvfrom_chk, recvfrom,
           (int fd, void *data, size_t size, size_t room, int flags, __SOCKADDR_ARG from,
            socklen_t *from_size),
           (fd, data, size, room, flags, from, from_size))
WRAP_TIMED_AS(CALL_OPEN, int, __open_2, open, (const char *path, int flags), (path, flags), path)
WRAP_TIMED_AS(CALL_OPEN, int, __open64_2, open, (const char *path, int flags), (path, flags), path)
WRAP_TIMED_AS(CALL_OPEN, int, __openat_2, openat, (int base, const char *path, int flags),
              (base, path, flags), path)
WRAP_TIMED_AS(CALL_OPEN, int, __openat64_2, openat, (int base, const char *path, int flags),
              (base, path, flags), path)
/* NOLINTEND(bugprone-reserved-identifier) */

/* Sees descriptors made and closed, so that a number that is reused is not taken for what it was.
 */
#include "lib/interpose/essential/file_descriptor.h"
#include "lib/interpose/essential/file_locks.h"
#include "lib/probes/streams/traffic.h"

#include <limits.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

REAL(close)
REAL(close_range)
REAL(closefrom)
REAL(dup2)
REAL(dup3)
REAL(eventfd)
REAL(fclose)
REAL(pclose)
REAL(socketpair)

/* Before the call: after it, another thread may have been given the number. */
WRAPPER int close(int descriptor)
{
    traffic_close((unsigned)descriptor, (unsigned)descriptor);
    file_locks_close(descriptor, "close");
    return real_close()(descriptor);
}

WRAPPER int close_range(unsigned first, unsigned last, int flags)
{
    if (!(flags & CLOSE_RANGE_CLOEXEC))
        traffic_close(first, last);
    return real_close_range()(first, last, flags);
}

WRAPPER void closefrom(int first)
{
    traffic_close(first > 0 ? (unsigned)first : 0, UINT_MAX);
    real_closefrom()(first);
}

WRAPPER int dup2(int from, int to)
{
    if (from != to)
        traffic_close((unsigned)to, (unsigned)to);
    return real_dup2()(from, to);
}

WRAPPER int dup3(int from, int to, int flags)
{
    if (from != to)
        traffic_close((unsigned)to, (unsigned)to);
    return real_dup3()(from, to, flags);
}

/* What is left in the buffer goes out with the close. */
static void file_close(FILE *file)
{
    int descriptor = file_descriptor(file);
    if (descriptor < 0)
        return;
    size_t bytes = (size_t)(file->_IO_write_ptr - file->_IO_write_base);
    if (bytes > 0 && traffic_is_followed() && traffic_may_follow(descriptor)) {
        uint64_t ticks = call_now();
        traffic_write(descriptor, bytes, 0, ticks, ticks);
    }
    traffic_close((unsigned)descriptor, (unsigned)descriptor);
}

WRAPPER int fclose(FILE *file)
{
    file_close(file);
    file_locks_close(file_descriptor(file), "fclose");
    return real_fclose()(file);
}

WRAPPER int pclose(FILE *file)
{
    file_close(file);
    if (call_threshold(CALL_CHILD) == 0)
        return real_pclose()(file);
    struct timed_call timed;
    timed_init(&timed, CALL_CHILD, WAIT_CALL_pclose, 0);
    timed.has_marker = true;
    return CALL_TIMED(&timed, false, real_pclose()(file));
}

WRAPPER int eventfd(unsigned count, int flags)
{
    int descriptor = real_eventfd()(count, flags);
    if (descriptor >= 0)
        traffic_begin(descriptor, STREAM_EVENTFD, 0);
    return descriptor;
}

WRAPPER int socketpair(int domain, int type, int protocol, int descriptors[2])
{
    int result = real_socketpair()(domain, type, protocol, descriptors);
    if (result == 0)
        traffic_begin_pair(descriptors);
    return result;
}

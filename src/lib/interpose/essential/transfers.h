/* Tells lib/probes/streams/traffic.h of the calls that wrappers pass on. */
#pragma once

#include "lib/probes/streams/traffic.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/uio.h>

enum {
    /* A socket that has room takes this much, so a shorter write needs no look at its size. */
    CUT_MIN_BYTES = 1024
};

/* For a call that has succeeded, so that the kernel has found the list readable. */
static inline size_t vectors_bytes(const struct iovec *parts, size_t count)
{
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        bytes += parts[i].iov_len;
    return bytes;
}

static inline void read_note(int descriptor, int flags, long result, uint64_t start_ticks,
                             uint64_t end_ticks)
{
    if (result >= 0 && !(flags & MSG_ERRQUEUE) && traffic_is_followed())
        traffic_read(descriptor, (size_t)result, flags & MSG_PEEK ? TRANSFER_IS_PEEK : 0,
                     start_ticks, end_ticks);
    else if (result < 0 && traffic.open_count != 0 && errno == EAGAIN && traffic_is_followed())
        traffic_read_nothing(descriptor, end_ticks);
}

static inline void write_note(int descriptor, bool is_cut, long result, uint64_t start_ticks,
                              uint64_t end_ticks)
{
    if ((result > 0 || (result < 0 && errno == EAGAIN)) && traffic_is_followed())
        traffic_write(descriptor, result > 0 ? (size_t)result : 0,
                      result < 0 || is_cut ? TRANSFER_IS_CUT : 0, start_ticks, end_ticks);
}

/* Evaluates `size` only after a large write. */
#define WRITE_IS_CUT(result, size) ((result) >= CUT_MIN_BYTES && (size_t)(result) + 1 <= (size))

static inline void connect_note(int descriptor, long result, uint64_t start_ticks)
{
    if (result == 0 || errno == EINPROGRESS)
        traffic_begin(descriptor, STREAM_SOCKET, start_ticks);
}

static inline void accept_note(long result)
{
    if (result >= 0)
        traffic_begin((int)result, STREAM_ACCEPTED, 0);
}

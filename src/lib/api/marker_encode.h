/* Writes the marker records of common/format/marker_record.h. Safe in a signal handler. */
#pragma once

#include "lib/core/thread.h"
#include "lib/core/values.h"

#include <tacho/markers.h>

enum {
    MARK_START_MAX_BYTES = RECORD_HEAD_BYTES + UINT_MAX_BYTES + 2,
    OPTIONS_MAX_BYTES = 2 + 4 * UINT_MAX_BYTES,
};

/* A time field. Markers whose cost matters come close together, and are spared the loop. */
static inline uint8_t *encode_advance(uint8_t *at, uint64_t ticks)
{
    if (LIKELY(ticks < SHORT_UINT_LIMIT / 2))
        return encode_short_uint(at, (uint32_t)ticks * 2);
    return encode_uint(at, zigzag((int64_t)ticks));
}

/* The parts up to the flow. `parts` has the bits of those that the caller writes after them, and
 * `ticks` is the record's time. */
static inline uint8_t *options_encode(uint8_t *at, const tacho_marker_options *options,
                                      unsigned parts, uint64_t ticks)
{
    parts |= (options->time.bits_ != 0 ? MARKER_HAS_TIME : 0) |
             (options->since.bits_ != 0 ? MARKER_HAS_SINCE : 0) |
             (options->thread != 0 ? MARKER_HAS_TARGET : 0) |
             (options->flow != 0 ? MARKER_HAS_FLOW : 0) |
             (options->phase == TACHO_PHASE_START ? MARKER_IS_START : 0) |
             (options->phase == TACHO_PHASE_END ? MARKER_IS_END : 0) |
             (options->ends_flow ? MARKER_ENDS_FLOW : 0);
    at = encode_uint(at, parts);
    if (parts & MARKER_HAS_TIME)
        at = encode_uint(at, zigzag((int64_t)(options->time.bits_ - ticks)));
    if (parts & MARKER_HAS_SINCE)
        at = encode_uint(at, zigzag((int64_t)(options->since.bits_ - ticks)));
    if (parts & MARKER_HAS_TARGET)
        at = encode_uint(at, options->thread);
    return parts & MARKER_HAS_FLOW ? encode_uint(at, options->flow) : at;
}

/* Writes a marker straight into the thread's block, or returns false with nothing changed. `time`
 * is in ticks, or NULL for now. Of `options`, which may be NULL, only the numbers are written. */
static inline __attribute__((always_inline)) bool
marker_write_in_place(struct live_thread *thread, uint32_t id, const uint64_t *time,
                      const tacho_marker_options *options, const tacho_value *values, size_t count)
{
    struct channel *channel = &thread->channels[CHANNEL_EVENTS];
    if (UNLIKELY(channel_state(channel) != CHANNEL_FAST || count > TACHO_MAX_FIELDS))
        return false;

    channel_hold(channel);
    uint64_t ticks = time != NULL ? *time : clock_counter();
    size_t spare_bytes;
    size_t used_bytes = fill_bytes(channel->fill) + MARK_START_MAX_BYTES + values_max_bytes(count) +
                        (options != NULL ? OPTIONS_MAX_BYTES : 0);
    uint8_t *at = NULL;
    if (LIKELY(!__builtin_sub_overflow(channel_fast_bytes(channel), used_bytes, &spare_bytes))) {
        at = encode_advance(channel_end(channel) + RECORD_HEAD_BYTES, ticks - channel->clock_ticks);
        at = encode_short_uint(at, id);
        at = count > 0 || options != NULL ? values_encode(at, values, count, spare_bytes) : at;
    }
    if (LIKELY(at != NULL)) {
        at = options != NULL ? options_encode(at, options, 0, ticks) : at;
        channel->clock_ticks = ticks;
        channel_commit_record(channel, RECORD_MARK, at, 1);
    }
    channel_release_as(channel, CHANNEL_FAST);
    return at != NULL;
}

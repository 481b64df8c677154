/* A marker is encoded straight into the block if it can be. The others go through a builder. */
#include "lib/api/markers.h"

#include "common/format/catalogue.h"
#include "lib/api/saved_stacks.h"
#include "lib/core/contexts.h"
#include "lib/core/record_builder.h"
#include "lib/core/registry.h"
#include "lib/core/sites.h"
#include "lib/core/sized.h"
#include "lib/core/thread.h"
#include "lib/core/values.h"

#include <tacho/markers.h>

#include <sys/param.h>

/* Writes the marker records of common/format/marker_record.h. Safe in a signal handler. */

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
    size_t used_bytes = fill_bytes(channel->fill) + MARK_START_MAX_BYTES + values_max_bytes(count) +
                        (options != NULL ? OPTIONS_MAX_BYTES : 0);
    int64_t spare_bytes = channel_fast_bytes(channel) - (int64_t)used_bytes;
    uint8_t *at = NULL;
    if (LIKELY(spare_bytes >= 0)) {
        at = encode_advance(channel_end(channel) + RECORD_HEAD_BYTES, ticks - channel->clock_ticks);
        at = encode_short_uint(at, id);
        at = count > 0 || options != NULL ? values_encode(at, values, count, (size_t)spare_bytes)
                                          : at;
    }
    if (LIKELY(at != NULL)) {
        at = options != NULL ? options_encode(at, options, 0, ticks) : at;
        channel->clock_ticks = ticks;
        channel_commit_record(channel, RECORD_MARK, at, 1);
    }
    channel_release_as(channel, CHANNEL_FAST);
    return at != NULL;
}

_Static_assert(TACHO_MAIN_THREAD == TARGET_MAIN_THREAD, "the public header names the same target");

enum {
    NAME_MAX_BYTES = 4096,
};

/* A marker on its way into a channel. */
struct emission {
    struct live_thread *thread;
    const tacho_marker_options *options;
    uint64_t ticks;
    struct encoded_stack stack;
    uint8_t numbers[OPTIONS_MAX_BYTES];
    struct record_builder builder;
};

tacho_time tacho_now(void)
{
    if (recorder_gate_is_open(TACHO_GATE_MARKERS_) && recorder.clock == CLOCK_KIND_COUNTER)
        return (tacho_time){clock_counter()};
    return tacho_time_from_monotonic(clock_ns(CLOCK_MONOTONIC));
}

static void emission_add_parts(struct emission *emission)
{
    const tacho_marker_options *options = emission->options;
    struct record_builder *builder = &emission->builder;
    unsigned parts = (options->name != NULL ? MARKER_HAS_NAME : 0) |
                     (emission->stack.size_bytes != 0 ? MARKER_HAS_STACK : 0);
    uint8_t *end = options_encode(emission->numbers, options, parts, emission->ticks);
    builder_bytes(builder, emission->numbers, (size_t)(end - emission->numbers));
    if (options->name != NULL) {
        size_t length = strnlen(options->name, NAME_MAX_BYTES);
        builder_uint(builder, length);
        builder_bytes(builder, options->name, length);
    }
    if (emission->stack.size_bytes != 0) {
        builder_uint(builder, emission->stack.thread_id);
        builder_uint(builder, emission->stack.ticks);
        builder_bytes(builder, emission->stack.bytes, emission->stack.size_bytes);
    }
}

static void emission_write(struct emission *emission)
{
    struct live_thread *thread = emission->thread;
    emission_add_parts(emission);
    struct channel *channel = thread_hold_channel(thread);
    if (channel == NULL) {
        thread_count_unwritten(thread);
        return;
    }
    context_announce(thread, channel, emission->options->context);
    if (!builder_write(&emission->builder, channel, RECORD_MARK, emission->ticks))
        thread_count_loss(thread, LOSS_TOO_LARGE, 1);
    channel_release(channel);
}

static void emission_write_with_stack(struct emission *emission, enum site_stack rule,
                                      uintptr_t caller_sp)
{
    const tacho_marker_options *options = emission->options;
    struct stack_workspace *workspace = NULL;
    const tacho_stack *saved = options->take_stack ? options->take_stack : options->borrow_stack;
    tacho_stack_mode mode = rule == SITE_STACK_ALWAYS ? TACHO_STACK_FULL : options->stack;
    emission->stack = saved_stack_read(rule != SITE_STACK_NEVER ? saved : NULL);
    if (emission->stack.size_bytes == 0 && mode != TACHO_STACK_NONE && rule != SITE_STACK_NEVER)
        workspace = stack_capture_here(emission->thread, mode, caller_sp);
    if (workspace != NULL)
        emission->stack = stack_encode(workspace);

    emission_write(emission);
    if (workspace != NULL)
        workspace_return(workspace);
}

static bool options_are_numbers(const tacho_marker_options *options)
{
    return options->name == NULL && options->context == 0 && options->stack == TACHO_STACK_NONE &&
           options->borrow_stack == NULL && options->take_stack == NULL;
}

void marker_write_stack(struct live_thread *thread, struct channel *channel, uint32_t site,
                        uint64_t ticks, uintptr_t caller_sp)
{
    struct stack_workspace *workspace = stack_capture_here(thread, TACHO_STACK_FULL, caller_sp);
    if (workspace == NULL)
        return;
    struct emission emission;
    emission.options = &(tacho_marker_options){0};
    emission.stack = stack_encode(workspace);
    builder_init(&emission.builder);
    builder_uint(&emission.builder, site);
    builder_values(&emission.builder, NULL, 0);
    emission_add_parts(&emission);
    if (!builder_write(&emission.builder, channel, RECORD_MARK, ticks))
        thread_count_loss(thread, LOSS_TOO_LARGE, 1);
    workspace_return(workspace);
}

/* 0 for an unset time, and for one in the future. */
static uint64_t moment_age_ticks(tacho_time moment, uint64_t now_ticks)
{
    uint64_t then = moment.bits_ & ~MOMENT_MONOTONIC;
    if (then == moment.bits_)
        return then != 0 && then < now_ticks ? now_ticks - then : 0;
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    return then < now_ns ? recorder_ticks_in(now_ns - then) : 0;
}

/* Starts and ends are all kept, because one without the other would pair with the wrong one. */
static bool rules_leave_out(uint32_t id, struct live_thread *thread,
                            const tacho_marker_options *options)
{
    if (options->phase != TACHO_PHASE_INSTANT)
        return false;
    uint64_t threshold =
        atomic_load_explicit(&site_rules[id].threshold_ticks, memory_order_relaxed);
    if (options->since.bits_ != 0 && threshold != 0) {
        uint64_t now_ticks = recorder_now();
        uint64_t start_age = moment_age_ticks(options->since, now_ticks);
        uint64_t end_age = moment_age_ticks(options->time, now_ticks);
        if (start_age - MIN(start_age, end_age) < threshold)
            return true;
    }
    return !site_is_plain(id) && site_throttles(id, thread, recorder_now());
}

static void marker_record(tacho_site_ *site, const tacho_marker_options *options,
                          const tacho_value *values, size_t count, uintptr_t caller_sp)
{
    struct live_thread *thread = thread_current();
    uint32_t id = registry_is_current() ? site_admit_in(site, options->category, thread) : 0;
    if (id == 0)
        return;
    if (thread == NULL) {
        thread_count_unwritten(thread);
        return;
    }
    if (fiber_is_excluded(thread->fiber) && site->kind == SITE_MARKER)
        return;
    if (!thread_gives_markers(thread) && site->kind == SITE_MARKER && options->thread == 0)
        return;
    if (rules_leave_out(id, thread, options))
        return;
    if (options_are_numbers(options) && site_stack(id) != SITE_STACK_ALWAYS &&
        marker_write_in_place(thread, id, NULL, options, values, count))
        return;

    struct emission emission;
    emission.thread = thread;
    emission.options = options;
    emission.ticks = recorder_now();
    builder_init(&emission.builder);
    builder_uint(&emission.builder, id);
    if (builder_values(&emission.builder, values, MIN(count, TACHO_MAX_FIELDS)))
        emission_write_with_stack(&emission, site_stack(id), caller_sp);
    else
        thread_count_loss(thread, LOSS_TOO_LARGE, 1);
}

void marker_emit(tacho_site_ *site, const tacho_marker_options *options, const tacho_value *values,
                 size_t count, uintptr_t caller_sp)
{
    tacho_marker_options whole;
    sized_copy(&whole, sizeof whole, options, FIRST_MARKER_OPTIONS_BYTES);
    recorder_heed_summons(SAFE_POINT_CALL);
    if (recorder_gate_is_open(TACHO_GATE_MARKERS_))
        marker_record(site, &whole, values, count, caller_sp);
    tacho_stack_free(whole.take_stack);
}

/* Returns false, with nothing changed, if anything about the marker is unusual. */
static inline __attribute__((always_inline)) bool marker_write_quickly(const tacho_site_ *site,
                                                                       const uint64_t *ticks,
                                                                       const tacho_value *values,
                                                                       size_t count)
{
    uint32_t id = site_id(site);
    return LIKELY(site_is_plain(id) && thread_gives_markers(thread_self) &&
                  !recorder_is_summoned()) &&
           marker_write_in_place(thread_self, id, ticks, NULL, values, count);
}

void tacho_mark(tacho_marker *marker, const tacho_marker_options *options,
                const tacho_value *values, size_t count)
{
    if (UNLIKELY(options != NULL || !TACHO_OPEN_(TACHO_GATE_MARKERS_) ||
                 !marker_write_quickly(marker, NULL, values, count)))
        marker_emit(marker, options, values, count, (uintptr_t)__builtin_dwarf_cfa());
}

void marker_emit_at(tacho_site_ *site, uint64_t ticks, const tacho_value *values, size_t count)
{
    if (UNLIKELY(!marker_write_quickly(site, &ticks, values, count)))
        marker_emit(site, &(tacho_marker_options){sizeof(tacho_marker_options), .time = {ticks}},
                    values, count, 0);
}

/* A busy server writes these every few microseconds, so nothing here loops or looks at options. */
static inline __attribute__((always_inline)) bool
span_write_in_place(const tacho_site_ *site, uint64_t start_ticks, uint64_t end_ticks,
                    const tacho_value *numbers, size_t count)
{
    uint32_t id = site_id(site);
    struct channel *channel = &thread_self->channels[CHANNEL_EVENTS];
    if (UNLIKELY(!site_is_plain(id) || !thread_gives_markers(thread_self) ||
                 channel_state(channel) != CHANNEL_FAST))
        return false;
    channel_hold(channel);
    bool has_room =
        (int64_t)(fill_bytes(channel->fill) + MARK_START_MAX_BYTES + values_max_bytes(count) +
                  OPTIONS_MAX_BYTES) <= channel_fast_bytes(channel);
    if (LIKELY(has_room)) {
        uint64_t ticks = MAX(end_ticks, channel->clock_ticks);
        uint8_t *at = channel_end(channel) + RECORD_HEAD_BYTES;
        at = encode_short_uint(encode_wide_uint(at, 2 * (ticks - channel->clock_ticks)), id);
        *at++ = (uint8_t)count;
#pragma GCC unroll 3
        for (size_t i = 0; i < count; i++)
            at = encode_tagged(at, (unsigned)numbers[i].head_, numbers[i].bits_);
        *at++ = MARKER_HAS_SINCE | (ticks != end_ticks ? MARKER_HAS_TIME : 0);
        if (UNLIKELY(ticks != end_ticks))
            at = encode_uint(at, zigzag((int64_t)(end_ticks - ticks)));
        at = encode_wide_uint(at, zigzag((int64_t)(start_ticks - ticks)));
        channel->clock_ticks = ticks;
        channel_commit_record(channel, RECORD_MARK, at, 1);
    }
    channel_release_as(channel, CHANNEL_FAST);
    return has_room;
}

bool marker_try_span(const tacho_site_ *site, uint64_t start_ticks, uint64_t end_ticks,
                     const tacho_value *value)
{
    return span_write_in_place(site, start_ticks, end_ticks, value, 1);
}

bool marker_try_span_of_three(const tacho_site_ *site, uint64_t start_ticks, uint64_t end_ticks,
                              const tacho_value numbers[static 3])
{
    return span_write_in_place(site, start_ticks, end_ticks, numbers, 3);
}

bool marker_try_past(const tacho_site_ *site, uint64_t ticks, const tacho_value *values,
                     size_t count)
{
    uint32_t id = site_id(site);
    uint64_t last_ticks = MAX(ticks, thread_self->channels[CHANNEL_EVENTS].clock_ticks);
    const tacho_marker_options options = {.time = {last_ticks != ticks ? ticks : 0}};
    return LIKELY(site_is_plain(id) && thread_gives_markers(thread_self)) &&
           marker_write_in_place(thread_self, id, &last_ticks, &options, values, count);
}

void tacho_mark_(tacho_site_ *site)
{
    if (UNLIKELY(!marker_write_quickly(site, NULL, NULL, 0)))
        marker_emit(site, NULL, NULL, 0, (uintptr_t)__builtin_dwarf_cfa());
}

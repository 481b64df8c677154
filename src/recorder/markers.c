/* A marker without options is encoded straight into the block. The others go through a draft. */
#include "recorder/markers.h"

#include "format/catalogue.h"
#include "recorder/contexts.h"
#include "recorder/draft.h"
#include "recorder/registry.h"
#include "recorder/saved_stacks.h"
#include "recorder/sites.h"
#include "recorder/sized.h"

#include <sys/param.h>

_Static_assert(TACHO_MAIN_THREAD == TARGET_MAIN_THREAD, "the public header names the same target");

enum {
    NAME_MAX_BYTES = 4096,
    MARK_START_MAX_BYTES = RECORD_HEAD_BYTES + UINT_MAX_BYTES + 2,
};

/* A marker on its way into a lane. */
struct emission {
    struct thread *thread;
    const tacho_marker_options *options;
    uint64_t ticks;
    struct encoded_stack stack;
    struct draft draft;
};

tacho_time tacho_now(void)
{
    if (recorder_gate_is_open(TACHO_GATE_MARKERS_) && recorder.clock == CLOCK_KIND_COUNTER)
        return (tacho_time){clock_counter()};
    return tacho_time_from_monotonic(clock_ns(CLOCK_MONOTONIC));
}

static unsigned emission_parts(const struct emission *emission)
{
    const tacho_marker_options *options = emission->options;
    return (options->time.bits_ != 0 ? MARKER_HAS_TIME : 0) |
           (options->since.bits_ != 0 ? MARKER_HAS_SINCE : 0) |
           (options->thread != 0 ? MARKER_HAS_TARGET : 0) |
           (options->flow != 0 ? MARKER_HAS_FLOW : 0) |
           (options->phase == TACHO_PHASE_START ? MARKER_IS_START : 0) |
           (options->phase == TACHO_PHASE_END ? MARKER_IS_END : 0) |
           (options->ends_flow ? MARKER_ENDS_FLOW : 0) |
           (options->name != NULL ? MARKER_HAS_NAME : 0) |
           (emission->stack.size_bytes != 0 ? MARKER_HAS_STACK : 0);
}

static void emission_add_parts(struct emission *emission)
{
    const tacho_marker_options *options = emission->options;
    struct draft *draft = &emission->draft;
    draft_uint(draft, emission_parts(emission));

    uint64_t numbers[] = {options->time.bits_, options->since.bits_, options->thread,
                          options->flow};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
        if (numbers[i] != 0)
            draft_uint(draft, numbers[i]);
    if (options->name != NULL) {
        size_t length = strnlen(options->name, NAME_MAX_BYTES);
        draft_uint(draft, length);
        draft_bytes(draft, options->name, length);
    }
    if (emission->stack.size_bytes != 0) {
        draft_uint(draft, emission->stack.thread_id);
        draft_uint(draft, emission->stack.ticks);
        draft_bytes(draft, emission->stack.bytes, emission->stack.size_bytes);
    }
}

static void emission_write(struct emission *emission)
{
    struct thread *thread = emission->thread;
    emission_add_parts(emission);
    struct lane *lane = thread_hold_lane(thread);
    if (lane == NULL) {
        thread_count_unwritten(thread);
        return;
    }
    context_announce(thread, lane, emission->options->context);
    if (!draft_write(&emission->draft, lane, RECORD_MARK, emission->ticks))
        thread_count_loss(thread, LOSS_TOO_LARGE, 1);
    lane_release(lane);
}

static void emission_write_with_stack(struct emission *emission, uintptr_t caller_sp)
{
    const tacho_marker_options *options = emission->options;
    struct stack_workspace *workspace = NULL;
    emission->stack =
        saved_stack_read(options->take_stack ? options->take_stack : options->borrow_stack);
    if (emission->stack.size_bytes == 0 && options->stack != TACHO_STACK_NONE)
        workspace = stack_capture_here(emission->thread, options->stack, caller_sp);
    if (workspace != NULL)
        emission->stack = stack_encode(workspace);

    emission_write(emission);
    if (workspace != NULL)
        workspace_return(workspace);
}

static void marker_record(tacho_site_ *site, const tacho_marker_options *options,
                          const tacho_value *values, size_t count, uintptr_t caller_sp)
{
    struct thread *thread = thread_current();
    uint32_t id = registry_is_current() ? site_admit_in(site, options->category, thread) : 0;
    if (id == 0)
        return;
    if (thread == NULL) {
        thread_count_unwritten(thread);
        return;
    }
    if (!thread_gives_markers(thread) && site->kind == SITE_MARKER && options->thread == 0)
        return;

    struct emission emission;
    emission.thread = thread;
    emission.options = options;
    emission.ticks = recorder_now();
    draft_init(&emission.draft);
    draft_uint(&emission.draft, id);
    if (draft_values(&emission.draft, values, MIN(count, TACHO_MAX_FIELDS)))
        emission_write_with_stack(&emission, caller_sp);
    else
        thread_count_loss(thread, LOSS_TOO_LARGE, 1);
}

void marker_emit(tacho_site_ *site, const tacho_marker_options *options, const tacho_value *values,
                 size_t count, uintptr_t caller_sp)
{
    tacho_marker_options whole;
    sized_copy(&whole, sizeof whole, options, FIRST_MARKER_OPTIONS_BYTES);
    if (recorder_gate_is_open(TACHO_GATE_MARKERS_))
        marker_record(site, &whole, values, count, caller_sp);
    tacho_stack_free(whole.take_stack);
}

/* A time field. Markers whose cost matters come close together, and are spared the loop. */
static inline uint8_t *encode_advance(uint8_t *at, uint64_t ticks)
{
    if (LIKELY(ticks < SHORT_UINT_LIMIT / 2))
        return encode_short_uint(at, (uint32_t)ticks * 2);
    return encode_uint(at, zigzag((int64_t)ticks));
}

/* Returns false, with nothing changed, if anything about the marker is unusual. `time` is NULL for
 * now, or in ticks. */
static inline __attribute__((always_inline)) bool marker_write_quickly(const tacho_site_ *site,
                                                                       const uint64_t *time,
                                                                       const tacho_value *values,
                                                                       size_t count)
{
    struct lane *lane = &thread_self->lanes[LANE_EVENTS];
    uint32_t id = site_id(site);
    if (UNLIKELY(lane_state(lane) != LANE_FAST || !site_is_enabled(id) ||
                 !thread_gives_markers(thread_self) || count > TACHO_MAX_FIELDS))
        return false;

    lane_hold(lane);
    uint64_t ticks = time != NULL ? *time : clock_counter();
    size_t spare_bytes;
    size_t used_bytes = fill_bytes(lane->fill) + MARK_START_MAX_BYTES + values_max_bytes(count);
    uint8_t *at = NULL;
    if (LIKELY(!__builtin_sub_overflow(lane_fast_bytes(lane), used_bytes, &spare_bytes))) {
        at = encode_advance(lane_end(lane) + RECORD_HEAD_BYTES, ticks - lane->clock_ticks);
        at = encode_short_uint(at, id);
        at = count > 0 ? values_encode(at, values, count, spare_bytes) : at;
    }
    if (LIKELY(at != NULL)) {
        lane->clock_ticks = ticks;
        lane_commit_record(lane, RECORD_MARK, at, 1);
    }
    lane_release_as(lane, LANE_FAST);
    return at != NULL;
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

void tacho_mark_(tacho_site_ *site)
{
    if (UNLIKELY(!marker_write_quickly(site, NULL, NULL, 0)))
        marker_emit(site, NULL, NULL, 0, 0);
}

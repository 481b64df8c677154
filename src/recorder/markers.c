/* A marker is encoded straight into the block if it can be. The others go through a draft. */
#include "recorder/markers.h"

#include "format/catalogue.h"
#include "recorder/contexts.h"
#include "recorder/draft.h"
#include "recorder/marker_encode.h"
#include "recorder/registry.h"
#include "recorder/saved_stacks.h"
#include "recorder/sites.h"
#include "recorder/sized.h"

#include <sys/param.h>

_Static_assert(TACHO_MAIN_THREAD == TARGET_MAIN_THREAD, "the public header names the same target");

enum {
    NAME_MAX_BYTES = 4096,
};

/* A marker on its way into a lane. */
struct emission {
    struct thread *thread;
    const tacho_marker_options *options;
    uint64_t ticks;
    struct encoded_stack stack;
    uint8_t numbers[OPTIONS_MAX_BYTES];
    struct draft draft;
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
    struct draft *draft = &emission->draft;
    unsigned parts = (options->name != NULL ? MARKER_HAS_NAME : 0) |
                     (emission->stack.size_bytes != 0 ? MARKER_HAS_STACK : 0);
    uint8_t *end = options_encode(emission->numbers, options, parts, emission->ticks);
    draft_bytes(draft, emission->numbers, (size_t)(end - emission->numbers));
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

static bool options_are_numbers(const tacho_marker_options *options)
{
    return options->name == NULL && options->context == 0 && options->stack == TACHO_STACK_NONE &&
           options->borrow_stack == NULL && options->take_stack == NULL;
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
    if (options_are_numbers(options) &&
        marker_write_in_place(thread, id, NULL, options, values, count))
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

/* Returns false, with nothing changed, if anything about the marker is unusual. */
static inline __attribute__((always_inline)) bool marker_write_quickly(const tacho_site_ *site,
                                                                       const uint64_t *ticks,
                                                                       const tacho_value *values,
                                                                       size_t count)
{
    uint32_t id = site_id(site);
    return LIKELY(site_is_enabled(id) && thread_gives_markers(thread_self)) &&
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

void tacho_mark_(tacho_site_ *site)
{
    if (UNLIKELY(!marker_write_quickly(site, NULL, NULL, 0)))
        marker_emit(site, NULL, NULL, 0, 0);
}

/* One pass over a recording's events: events.c drives it, and marker_events.c reads the markers. */
#pragma once

#include "tool/recording/read/overlap.h"
#include "tool/recording/read/pairing.h"
#include "tool/recording/read/payload.h"
#include "tool/recording/read/pool.h"
#include "tool/recording/read/reader.h"
#include "tool/recording/read/recording.h"

struct reading {
    struct reader *reader;
    struct filter filter;
    struct visitor visitor;
    const struct process_image *image;
    const struct thread *carrier; /* of the current records; NULL if unknown */
    uint64_t carrier_id;
    uint64_t owner;              /* the fiber or impersonated thread that they name; or 0 */
    const struct thread *maker;  /* that owner, or else the carrier; NULL if unknown */
    const struct thread *thread; /* the same, but NULL if the filter leaves it out */
    bool met_damage;
    struct coverage *coverage;
    struct pairing *pairing;
    GHashTable *stream_ends;       /* the ticks of each stream's last record, for gaps */
    struct usage_event last_usage; /* of a process; its gauges follow it */
    struct record_walk walk;
    struct payload_space space;
    struct recorded_stack marker_stack;
    uint64_t stack_count;
    uint64_t abridged_count;
};

static inline bool is_chosen(const struct reading *reading, const struct thread *thread)
{
    return !reading->filter.threads || reading->filter.threads[thread->index];
}

static inline bool is_in_window(const struct reading *reading, int64_t start_ns, int64_t end_ns)
{
    return end_ns >= reading->filter.from_ns && start_ns <= reading->filter.to_ns;
}

static inline const struct site *site_of(struct reading *reading, uint64_t id)
{
    const struct site *site = by_id(reading->image->ids->sites, id);
    if (!site)
        reading->met_damage = true;
    return site;
}

enum event_life {
    EVENT_IS_GIVEN, /* before another stack is read */
    EVENT_IS_HELD,
};

/* As in a sample. It is zeroed during a survey. */
struct event_stack {
    const struct stack *stack;
    const struct stack *whole;
    const struct stack *recorded;
    struct shown_stack shown;
};

static inline bool sees_focus(const struct reading *reading)
{
    return recording_has_focus(&reading->reader->recording) &&
           reading->visitor.sight != SIGHT_RECORDED;
}

/* Whether the visitor is not to have the event. */
static inline bool is_left_out(const struct reading *reading, const struct shown_stack *shown)
{
    return shown->is_out_of_focus && reading->visitor.sight == SIGHT_SHOWN;
}

/* `recorded` is of the reading's image. */
struct event_stack event_stack_read(struct reading *reading, const struct recorded_stack *recorded,
                                    const struct stack_weights *weights, enum event_life life);

/* Gives it to the visitor with that stack, unless it is left out. */
void sample_give(struct reading *reading, struct sample_event *sample,
                 const struct event_stack *stack);

void summed_sample_give(struct reading *reading, const struct summed_sample *summed);

/* Adds a notice if stacks were abridged. */
void event_stacks_finish(const struct reading *reading);

void markers_begin(struct reading *reading);

/* Takes a RECORD_MARK, which may be of a gauge or counter. */
void markers_read(struct reading *reading, const struct record *record);

/* Gives each crash to the visitor, as a marker named "crash". */
void crash_markers_read(struct reading *reading, const struct process_image *image);

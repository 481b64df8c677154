/* The one reader of recordings.
 *
 * Opening goes through the file once and learns all but the events and their stacks, so threads
 * have their final names before the first event arrives. Reading streams the events, as often as
 * the caller likes, in memory that does not grow with their number.
 */
#pragma once

#include "tool/recording/model.h"
#include "tool/symbols/resolver.h"
#include "tool/util/error.h"

/* Arrays are of pointers to the objects of tool/recording/model.h, by index. Consumers only read
 * them. */
struct recording {
    uint64_t start_unix_ns;
    int64_t duration_ns;
    uint64_t
        summed_processes; /* 0 unless it was assembled from sums: tool/recording/read/assembly.h */
    GPtrArray *processes;
    GPtrArray *threads;
    GPtrArray *categories;
    GPtrArray *sites;
    GPtrArray *modules;
    GPtrArray *totals;   /* struct site_total; none with 0 calls */
    GPtrArray *losses;   /* struct loss; none with 0 records */
    GPtrArray *triggers; /* one for each snapshot in the file */
    GPtrArray *notices;  /* distinct sentences: what could not be recorded, damage to the file */

    /* These grow as events are read. */
    GPtrArray *marker_types;
    GPtrArray *functions;
    GPtrArray *frames;
    GPtrArray *stacks;
};

/* `resolver` names the frames of chunks that have no symbols; it may be NULL. A damaged or cut-off
 * file gives its whole chunks and a notice, or an error if there are none. */
struct recording *recording_open(const char *path, const struct resolver *resolver, GError **error);
void recording_close(struct recording *recording);

/* `stack` with one more frame, of kind FUNCTION_STATE, for formats that show nothing but stacks.
 * `name` is a constant. */
const struct stack *recording_label_state(struct recording *recording, const struct stack *stack,
                                          const char *name);

/* For what a consumer finds missing. The text is copied. */
void recording_add_notice(struct recording *recording, const char *text);

struct filter {
    const bool *threads; /* by thread index; NULL for all */
    int64_t from_ns;     /* events that overlap this window pass */
    int64_t to_ns;
};

#define FILTER_ALL ((struct filter){.from_ns = INT64_MIN, .to_ns = INT64_MAX})

/* A kind of event without a function is skipped cheaply. A carrier's CPU samples arrive in order of
 * time and its zones nearly always in order of their ends. Nothing else is promised about order, so
 * a fiber's come in none. */
struct visitor {
    void *state;
    const bool *stops; /* may be NULL; once it is true, reading soon ends */
    void (*zone)(void *state, const struct zone_event *zone);
    void (*marker)(void *state, const struct marker_event *marker);
    void (*sample)(void *state, const struct sample_event *sample);
    void (*counter)(void *state, const struct counter_event *counter);
    void (*usage)(void *state, const struct usage_event *reading);
    bool shows_usage; /* those readings come as markers and gauges too */
    void (*fiber)(void *state, const struct fiber_event *stretch);
    void (*heap)(void *state, const struct heap_total *total); /* no filter applies */
};

/* Opening and reading show their progress when they take long and standard error is a terminal. */
bool recording_read(struct recording *recording, const struct filter *filter,
                    const struct visitor *visitor, GError **error);

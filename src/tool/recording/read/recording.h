/* The one reader of recordings.
 *
 * Opening goes through the file once and learns all but the events and their stacks, so threads
 * have their final names before the first event arrives. Reading streams the events, as often as
 * the caller likes, in memory that does not grow with their number.
 */
#pragma once

#include "common/format/blocker.h"
#include "tool/recording/lens.h"
#include "tool/recording/model.h"
#include "tool/symbols/resolver.h"
#include "tool/util/error.h"

/* `resolver` names the frames of chunks that have no symbols; it may be NULL. A damaged or cut-off
 * file gives its whole chunks and a notice, or an error if there are none. */
struct recording *recording_open(const char *path, const struct resolver *resolver, GError **error);

void recording_close(struct recording *recording);

/* For readers that hold much else, and show far fewer frames than this. */
#define STACK_ROOM_SMALL 150000

/* Sets how many frames of stacks are kept whatever their weight; STACK_ROOM_DEFAULT otherwise. Up
 * to 2.5 times as many are kept in all, at about 50 bytes each. Call it before reading. */
void recording_set_stack_room(struct recording *recording, uint32_t frames);

/* `stack`, a kept one, with one more frame of kind FUNCTION_STATE, for formats that show nothing
 * but stacks. `name` is a constant. */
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

/* How a visitor sees events if the recording has a lens. What has no stack is never left out, but
 * for heap totals. The stacks of crashes, blocked threads and thread creation are as recorded. */
enum sight {
    SIGHT_SHOWN,    /* only those in focus, with the stacks that the lens makes */
    SIGHT_RECORDED, /* as if there were no lens, for analyses that go by functions' names */
    SIGHT_BOTH,     /* the same, and samples and markers have `shown` too */
    SIGHT_FOCUS,    /* all, and `shown` only says which are in focus; no stack is kept */
};

/* A kind of event without a function is skipped cheaply. A carrier's CPU samples from one source
 * arrive in order of time, those from outside apart from those of a region, and its zones nearly
 * always in order of their ends. Nothing else is promised about order, so a fiber's come in none.
 */
struct visitor {
    void *state;
    const bool *stops; /* may be NULL; once it is true, reading soon ends */
    void (*zone)(void *state, const struct zone_event *zone);
    void (*marker)(void *state, const struct marker_event *marker);
    void (*sample)(void *state, const struct sample_event *sample);
    void (*counter)(void *state, const struct counter_event *counter);
    void (*usage)(void *state, const struct usage_event *reading);
    bool shows_usage;    /* those readings come as markers and gauges too, and so do page faults */
    bool shows_evidence; /* the markers whose sites have is_evidence come too */
    void (*fiber)(void *state, const struct fiber_event *stretch);
    void (*gap)(void *state, const struct gap_event *gap);
    void (*heap)(void *state, const struct heap_total *total);    /* no filter applies */
    void (*heap_peak)(void *state, const struct heap_peak *peak); /* likewise */
    /* It holds on to no passing stack, so it is given those in place of abridged ones. */
    bool takes_passing_stacks;
    enum sight sight;
};

/* Opening and reading show their progress when they take long and standard error is a terminal. */
bool recording_read(struct recording *recording, const struct filter *filter,
                    const struct visitor *visitor, GError **error);

/* Gives the recording a copy of `lens`, whose patterns it borrows. That takes a pass over it, which
 * learns every frame, and the lens's figures for what passes the filter. Call it before reading. */
bool recording_set_lens(struct recording *recording, const struct lens *lens,
                        const struct filter *filter, GError **error);

/* The next three are for the few kept stacks that an analysis of the recorded ones ends up with.
 * They work without a lens too. */
bool recording_has_in_focus(struct recording *recording, const struct stack *stack);

/* NULL for NULL. It is kept whatever the room. */
const struct stack *recording_show_stack(struct recording *recording, const struct stack *stack);

/* The innermost function of that, zones aside, without making it. NULL if all are hidden. */
const struct function *recording_show_innermost(struct recording *recording,
                                                const struct stack *stack);

/* Returns an array of struct blocked_thread. That takes a pass over the recording, unless one has
 * been made or no thread is blocked. */
GArray *blocked_threads_read(struct recording *recording, GError **error);

/* By the process's last settings; 0 for none. It parses them, so keep the answer. */
uint64_t site_budget_ns(const struct process *process, const struct site *site);

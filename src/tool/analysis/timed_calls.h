/* Adds up the markers that the preload library records of locks and I/O. */
#pragma once

#include "common/format/timed_calls.h"
#include "tool/recording/read/recording.h"

/* Returns false for any other marker. If true, it has the fields that common/format/timed_calls.h
 * names.
 */
bool call_kind_of(const struct marker_event *marker, enum call_kind *kind);

const char *call_kind_name(enum call_kind kind);

/* The calls of one kind that one function made on one lock or path. */
struct call_group {
    const struct process *process;
    enum call_kind kind;
    uint64_t address;
    const char *path;              /* NULL for a lock, or if unknown */
    const char *symbol;            /* of the lock; known only from a call that had not returned */
    const struct function *caller; /* the nearest outside the system's libraries; may be NULL */

    uint64_t count;
    uint64_t open_count; /* of those, the ones that had not returned */
    uint64_t total_ns;   /* within the window */
    uint64_t max_ns;
    uint64_t bytes;
    uint64_t errors;
    const struct stack *stack;   /* of the longest; may be NULL */
    const struct thread *holder; /* whom the most time was spent behind; NULL if unknown */
    uint64_t holder_ns;
};

struct timed_calls;

struct timed_calls *timed_calls_new(const struct recording *recording, const struct filter *filter);
void timed_calls_free(struct timed_calls *calls);

/* Takes any marker. */
void timed_calls_add(struct timed_calls *calls, const struct marker_event *marker);

/* Takes a call that had not returned. Call it after the last marker. */
void timed_calls_add_open(struct timed_calls *calls, const struct blocked_thread *wait);

/* The groups of the kinds from `first` to `last`, longest total first. Free the array alone. */
GPtrArray *timed_calls_rank(const struct timed_calls *calls, enum call_kind first,
                            enum call_kind last);

/* The thread that held the lock when this wait for it began, or NULL. */
const struct thread *timed_calls_holder(const struct timed_calls *calls,
                                        const struct marker_event *marker);

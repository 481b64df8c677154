/* Adds up the markers that the preload library records of locks and I/O. */
#pragma once

#include "common/format/timed_calls.h"
#include "tool/analysis/links/link.h"
#include "tool/analysis/spans.h"
#include "tool/analysis/wall.h"
#include "tool/recording/read/recording.h"

/* Returns false for any other marker. If true, it has the fields that common/format/timed_calls.h
 * names.
 */
bool call_kind_of(const struct marker_event *marker, enum call_kind *kind);

const char *call_kind_name(enum call_kind kind);

enum call_class {
    CALL_CLASS_LOCK, /* also a futex that serves as one */
    CALL_CLASS_WAIT,
    CALL_CLASS_IO,
    CALL_CLASS_NONE,
};

/* The calls of one kind that one function made on one lock or path. */
struct call_group {
    const struct process *process;
    enum call_kind kind;
    enum call_class class;
    bool is_sampled;  /* waits for a lock that no marker tells of; they have no kind or count */
    bool is_accepted; /* `path` is the host of clients, whatever their ports */
    bool is_folded;   /* the lightest of very many locks or paths, without address or path */
    bool is_of_idle;  /* under a lens, it keeps idle calls apart from others of the same caller */
    uint64_t address;
    const char *path;              /* NULL for a lock, or if unknown */
    const char *symbol;            /* of the lock; known only from a call that had not returned */
    const struct function *caller; /* the user's nearest; may be NULL */

    uint64_t count;
    uint64_t open_count; /* of those, the ones that had not returned */
    uint64_t total_ns;   /* within the window */
    uint64_t max_ns;
    uint64_t bytes;
    uint64_t errors;
    const struct stack *stack;   /* of the longest; may be NULL */
    const struct thread *holder; /* whom the most time was spent behind; NULL if unknown */
    uint64_t holder_ns;
    uint32_t holder_count;
    bool is_idle;
};

struct timed_calls;

struct timed_calls *timed_calls_new(const struct recording *recording, const struct filter *filter);

/* The calls that a lens shows. They take markers as SIGHT_BOTH gives them, and go by the verdicts
 * of `recorded`, which has all calls and has asked its wall. */
struct timed_calls *timed_calls_new_shown(struct recording *recording,
                                          const struct timed_calls *recorded);
void timed_calls_free(struct timed_calls *calls);

/* Takes any marker. */
void timed_calls_add(struct timed_calls *calls, const struct marker_event *marker);

/* Call it after the last marker. */
bool timed_calls_settle(struct timed_calls *calls, GError **error);

/* Takes a call that had not returned. Call it after that. */
void timed_calls_add_open(struct timed_calls *calls, const struct blocked_thread *wait);

/* Then the first goes before wall_find_idle(), and the second after it. */
void timed_calls_tell_wall(const struct timed_calls *calls, struct wall *wall);
void timed_calls_ask_wall(struct timed_calls *calls, const struct wall *wall);

/* Adds the waits for locks that only samples tell of, as the latter does. For shown calls it takes
 * the place of both, with the shown wall. */
void timed_calls_add_sampled(struct timed_calls *calls, const struct wall *wall);

/* Takes a waiter's spans of struct link, and shares its waits for locks out among their holders. */
void timed_calls_add_holders(struct timed_calls *calls, const struct thread *waiter,
                             struct spans *links);

/* Idle last, and else longest total first. Free the array alone. */
GPtrArray *timed_calls_rank(const struct timed_calls *calls, enum call_class class);

/* The thread that held the lock when this wait for it began, or NULL. */
const struct thread *timed_calls_holder(const struct timed_calls *calls,
                                        const struct marker_event *marker);

/* Finds the deadlocks among the threads that were still waiting at the end. */
#pragma once

#include "tool/analysis/scope.h"
#include "tool/recording/read/recording.h"

struct hang {
    struct blocked_thread wait;
    bool has_lost_holder; /* the lock's holder has exited, and so will never release it */
    uint32_t deadlock;    /* the number of the one that it is part of, from 1; or 0 */
    uint32_t behind;      /* likewise, of one that it only waits for, however indirectly */
};

/* A cycle, in which each thread waits for the next; or all that wait for one lock whose holder has
 * exited. */
struct deadlock {
    uint32_t number;
    bool is_cycle;
    int64_t since_ns;   /* when the last thread closed the cycle, or the first came to the lock */
    GPtrArray *members; /* struct hang */
};

/* These are of the whole recording, since a cycle does not keep to a scope. */
struct hangs {
    GArray *all;           /* struct hang; locks first and idling last, then longest first */
    GArray *deadlocks;     /* struct deadlock, by number */
    GHashTable *by_thread; /* struct thread to struct hang */
};

/* Takes an array of struct blocked_thread, which it sorts and copies. */
struct hangs *hangs_new(GArray *waits);
struct hangs *hangs_read(struct recording *recording, GError **error);
void hangs_free(struct hangs *hangs);

/* NULL if the thread was not blocked. */
const struct hang *hangs_find(const struct hangs *hangs, const struct thread *thread);

/* Whether the scope has its thread, and reaches to the wait's last sighting. */
bool hang_is_in_scope(const struct hang *hang, const struct scope *scope);

/* The threads that were still waiting when the recording last saw their process. */
#pragma once

#include "common/format/blocker.h"
#include "tool/recording/read/recording.h"

/* The thread did not return from its call from blocked_ns to seen_ns. */
struct blocked_thread {
    const struct thread *thread; /* never a fiber */
    const struct thread *fiber;  /* that it had mounted; may be NULL */
    const struct stack *stack;
    const char *call;   /* the system call; may be NULL */
    int64_t start_ns;   /* as nearly as polls can tell */
    int64_t blocked_ns; /* when it was first seen in the call */
    int64_t seen_ns;

    struct blocker blocker;
    const char *object;          /* a path, a peer, a global's name or an address; may be NULL */
    const char *symbol;          /* the same if it is a global's name, else NULL */
    bool is_over_threshold;      /* had it returned, the preload library would have recorded it */
    const struct thread *holder; /* a process's main thread stands for it; NULL if not recorded */
    bool is_holder_confirmed;    /* it held the lock at some moment between the next two */
    int64_t held_from_ns;
    int64_t held_to_ns;
};

/* Returns an array of struct blocked_thread. That takes a pass over the recording, unless one has
 * been made or no thread is blocked. */
GArray *blocked_threads_read(struct recording *recording, GError **error);

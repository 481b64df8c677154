/* Off-CPU time: the waits of a thread.
 *
 * The service thread writes these about other threads. So a wait names its thread, and goes in a
 * block whose RECORD_THREAD has the id 0. A wait that has not ended is in its thread's slot, where
 * no ring can overwrite it, and leaves the slot before it is recorded.
 *
 * Without a service thread, a thread writes its own waits among its samples, and its wrappers note
 * the call that it is in.
 */
#pragma once

#include "common/format/blocker.h"
#include "common/format/frame.h"

#include <stdatomic.h>

enum {
    WAIT_CALL_BYTES = 24,
    WAIT_NAME_BYTES = 176, /* every slot has one, and 2,000 slots must fit the default size */
    WAIT_MAX_FRAMES = 192, /* open zones included */
};

/* Where a thread was seen. */
struct wait_place {
    uint64_t thread_id; /* 0, like all the rest, if it was excluded */
    uint64_t fiber_id;  /* of the fiber that it had mounted, or 0 */
    uint64_t context;
    uint16_t state; /* enum sample_state */
    uint16_t end;   /* enum stack_end */
    uint32_t frame_count;
    char call[WAIT_CALL_BYTES];      /* the system call's name; "" if unknown */
    frame_t frames[WAIT_MAX_FRAMES]; /* outermost first */
};

struct open_wait {
    /* Like a seqlock, but the data is valid while this is odd. The place does not change during a
     * wait, so a reader that sees the same odd number before and after its copy has a consistent
     * one. */
    _Atomic uint64_t sequence;
    _Atomic uint64_t start_ticks;
    _Atomic uint64_t seen_ticks; /* when it was last known to go on */
    struct wait_place place;
};

/* What an open wait is for. */
struct wait_cause {
    uint64_t wait_sequence; /* of the wait; any other's cause is not known */
    uint64_t blocked_ticks; /* its call did not return from then until seen_ticks */
    /* The holder had the lock at a moment between these two, and again later. Else they are 0. */
    uint64_t held_from_ticks;
    uint64_t held_to_ticks;
    uint64_t threshold_ticks; /* of such calls as markers; 0 if they are not recorded */
    frame_t global;           /* the blocker's address, if that is in a module; else 0 */
    struct blocker blocker;
    char name[WAIT_NAME_BYTES]; /* a path or a peer; one that is too long ends in "..." */
};

struct wait_note {
    _Atomic uint64_t version; /* odd while the cause is being written */
    struct wait_cause cause;
};

/* The wrapped call that a thread is in, which may or may not be asleep. The thread writes it. A
 * reader that sees the same start before and after its copy has a consistent one. */
struct open_call {
    _Atomic uint64_t start_ticks;     /* 0 between calls */
    _Atomic uint64_t object;          /* see wait_call_blocker() */
    _Atomic uint64_t threshold_ticks; /* as in struct wait_cause */
    _Atomic uint32_t place; /* a hash of the caller's address and stack pointer; never 0 */
    _Atomic uint32_t call;  /* enum wait_call */

    /* The slot's wait has the frames of a call from this place, and its note the cause of the call
     * that started at this time. */
    _Atomic uint32_t kept_place;
    _Atomic uint64_t described_ticks;
};

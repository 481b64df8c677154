/* Tells from a thread's system call that it waits for an interpreter's global lock, and for whom.
 *
 * Such a thread wakes every few milliseconds to ask for the lock again, so each look finds it in a
 * new call. These are rounds of one wait for as long as the holder cannot have let go.
 */
#pragma once

#include "common/format/blocker.h"
#include "common/interpreter/interpreter.h"

/* False if the call waits for something else, or there is no interpreter. Thread ids are of the
 * process's own PID namespace. The holder is 0 while the lock changes hands. */
bool gil_wait_decode(const struct interpreter *interpreter, const struct process_reader *reader,
                     const struct blocked_call *call, pid_t waiter, struct blocker *blocker);

/* One look at a waiting thread. Times are in any one unit. */
struct gil_round {
    uintptr_t sp;
    uint32_t holder;
    uint64_t holder_sleeps; /* from gil_holder_sleeps() */
    uint64_t read_from;     /* around the read of the holder */
    uint64_t read_to;

    /* Set by gil_round_follow(). The last two are of the look before, or 0 in a new wait. */
    uint64_t since;
    uint64_t held_from;
    uint64_t held_to;
};

/* Takes the text of /proc/TID/status. 0 if that does not tell. */
uint64_t gil_holder_sleeps(const char *status);

/* `latest` is the thread's look before, or zeroed, and becomes `next`. */
void gil_round_follow(struct gil_round *latest, struct gil_round next);

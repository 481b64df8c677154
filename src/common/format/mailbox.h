/* The one part of a region that another process writes: a request to change settings.
 *
 * Clients take turns by an open file description lock on the region's file, and only the file's
 * owner can open it. A client can die or give up at any step without holding up the process:
 *
 *     client   fills `request`, then EMPTY or ANSWERED -> ASKED; to give up, ASKED -> EMPTY
 *     process  ASKED -> TAKEN, copies and applies `request`, fills `answer`, then -> ANSWERED
 */
#pragma once

#include <limits.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    MAILBOX_REQUEST_BYTES = 4096,
    MAILBOX_ANSWER_BYTES = 768
};

enum mailbox_state {
    MAILBOX_EMPTY = 0,
    MAILBOX_ASKED = 1,
    MAILBOX_TAKEN = 2,
    MAILBOX_ANSWERED = 3
};

struct mailbox {
    _Atomic uint32_t state;
    _Atomic uint32_t wakes; /* the service thread sleeps on it */

    /* Written by the process. */
    _Atomic uint32_t is_served;
    uint32_t was_applied;
    char answer[MAILBOX_ANSWER_BYTES]; /* why not, or what had no effect; else empty */

    char request[MAILBOX_REQUEST_BYTES]; /* in the settings grammar, without file= */
};

/* Sleeps while *word is `expected`, and may return early. Works between processes. */
static inline void mailbox_wait(_Atomic uint32_t *word, uint32_t expected, uint64_t timeout_ns)
{
    struct timespec timeout = {(time_t)(timeout_ns / 1000000000), (long)(timeout_ns % 1000000000)};
    syscall(SYS_futex, word, FUTEX_WAIT, expected, &timeout);
}

static inline void mailbox_wake(_Atomic uint32_t *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX);
}

/* Wakes the service thread. Safe in a signal handler. */
static inline void mailbox_ring(struct mailbox *mailbox)
{
    atomic_fetch_add(&mailbox->wakes, 1);
    mailbox_wake(&mailbox->wakes);
}

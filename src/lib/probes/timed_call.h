/* A call on its way through a wrapper, and the rules by which it is timed. */
#pragma once

#include "common/format/wait_calls.h"

#include <stdatomic.h>
#include <sys/types.h>

struct region_header;

/* What a wrapper reads on every call. */
struct call_rules {
    _Atomic uint32_t clock; /* an enum clock_kind */
    /* Not 0 while threads account for their own waits, and new whenever they are to start again. */
    _Atomic uint32_t epoch;
    const struct region_header *_Atomic region; /* the recorder's, without two more cold pages */
    _Atomic uint64_t period_ticks;
    _Atomic uint64_t long_ticks;
    _Atomic uint64_t asleep_ticks;
    _Atomic uint64_t threshold_ticks[CALL_KIND_COUNT]; /* 0 while the kind is not recorded */
};

/* As in struct open_call. */
#define CALL_NOTE_MEMBERS     \
    uint64_t start_ticks;     \
    uintptr_t object;         \
    uint64_t threshold_ticks; \
    uintptr_t caller_sp;      \
    uint32_t place;           \
    uint32_t call;

struct call_note {
    CALL_NOTE_MEMBERS
};

/* On the wrapper's stack. The object is a descriptor, a lock's address, a path to open, a child's
 * id, or the list of a poll of one descriptor. */
struct timed_call {
    union {
        struct call_note note;
        struct {
            CALL_NOTE_MEMBERS
        };
    };
    uint8_t kind; /* enum call_kind; CALL_KIND_COUNT if it has no threshold */
    bool has_marker;
    bool is_noted;
    bool is_nested; /* in a signal handler, within another call */
    bool is_calm;
    bool is_measured;
    bool is_due; /* for account_record() */
    bool was_recorded;
    pid_t holder_tid; /* 0 if unknown */
    uint32_t weight;  /* the calls that it stands for, if it was picked to be measured */

    /* Not set at first. */
    uint32_t sleeps; /* the thread's count before the call, if it is measured */
    bool has_slept;
    uint32_t releases; /* of a lock, by others during the call */
    /* A condition's mutex, fcntl's struct flock, or the siginfo_t of waitid or sigtimedwait. */
    uintptr_t detail;
    uint64_t first_round_ticks; /* as in struct waiter */
    uint64_t end_ticks;
    long result;            /* for I/O, negative if errno says why it failed */
    struct call_note outer; /* if it is nested */
};

/* Counters on two cores can differ by a few ticks, so the end may be before the start. */
static inline bool call_is_long(uint64_t start_ticks, uint64_t end_ticks, uint64_t threshold_ticks)
{
    return threshold_ticks != 0 && (int64_t)(end_ticks - start_ticks) > 0 &&
           end_ticks - start_ticks >= threshold_ticks;
}

/* Exported for the preload library. */
extern __attribute__((visibility("default"))) struct call_rules
    call_rules __asm__("tacho_call_rules_");

/* Whoever turns the markers of such calls off expects no paths in the recording. */
bool call_wants_path(enum blocker_kind blocker);

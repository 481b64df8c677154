/* Records the calls that the preload library has timed, as the markers of
 * common/format/timed_calls.h. */
#pragma once

#include "common/format/timed_calls.h"
#include "common/settings/settings.h"

#include <stdatomic.h>
#include <sys/types.h>

/* What a wrapper reads on every call. */
struct call_rules {
    _Atomic uint64_t threshold_ticks[CALL_KIND_COUNT]; /* 0 while the kind is not recorded */
    _Atomic uint32_t clock;                            /* an enum clock_kind */
};

struct timed_call {
    enum call_kind kind;
    const char *call;
    uint64_t start_ticks;
    uint64_t end_ticks;
    uintptr_t caller_sp;
    long result; /* for I/O, negative if errno says why it failed */

    const void *address; /* of a lock, condition or semaphore */
    pid_t holder_tid;    /* 0 if unknown */
    int descriptor;
    const char *path; /* as given to open() */
};

extern __attribute__((visibility("hidden"))) struct call_rules call_rules;

/* Under the profiler's lock. */
void timed_calls_configure(const struct settings *settings, bool is_recording);

/* For Tacho's own threads, whose calls reach the wrappers too. */
void timed_calls_ignore_thread(void);

/* False while a wrapped call is Tacho's own, or there is no region. */
bool thread_may_record_calls(void);

/* Keeps errno, is no cancellation point, and is safe in a signal handler. */
void call_record(const struct timed_call *timed);

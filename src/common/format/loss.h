/* The ways in which a record can fail to reach a recording. The order is stored: only append. */
#pragma once

/* X(enumerator, name in reports and tables, what happened and what helps) */
#define LOSS_CAUSES(X)                                                                          \
    X(LOSS_READER_BEHIND, "reader behind", "overwritten before they were saved; raise size=")   \
    X(LOSS_NO_SLOT, "too many threads", "the region had no room for the thread; raise size=")   \
    X(LOSS_NO_SITE, "too many sites", "the region had no room for the name; raise size=")       \
    X(LOSS_NO_TOTAL, "totals full", "calls that are missing from the totals; raise size=")      \
    X(LOSS_BUSY, "busy", "made by a signal handler while its thread was recording")             \
    X(LOSS_TOO_LARGE, "too large", "larger than 1 MiB or than the ring")                        \
    X(LOSS_ABANDONED, "zone not ended", "zones left by longjmp, thread exit or a missing end")  \
    X(LOSS_UNMATCHED, "zone not begun", "ends of zones that were not open on that thread")      \
    X(LOSS_UNSAMPLED, "not sampled",                                                            \
      "samples missed: from outside, no access or a thread too brief to catch; from inside, "   \
      "signal blocked, no timer, small signal stack or between ticks")                          \
    X(LOSS_THROTTLED, "throttled", "left out by throttle=; zones still count in the totals")    \
    X(LOSS_NO_FIBER, "too many fibers", "fibers whose open zones cannot be shown; raise size=") \
    X(LOSS_PERF_BUFFER, "perf buffer full",                                                     \
      "dropped by the kernel; lower rate=, or raise ulimit -l")

enum loss_cause {
#define X(enumerator, name, advice) enumerator,
    LOSS_CAUSES(X)
#undef X
    LOSS_CAUSE_COUNT
};

enum {
    LOSS_CAUSE_CAPACITY = 12
};

_Static_assert((int)LOSS_CAUSE_COUNT <= (int)LOSS_CAUSE_CAPACITY, "the region has no room for it");

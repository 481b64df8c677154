/* The ways in which a record can fail to reach a recording. The order is stored: only append. */
#pragma once

#include <stdint.h>

/* X(enumerator, name in reports and tables, what happened). tool/analysis/loss_text.c adds the
 * remedy for a lack of room, which depends on the obstacles below. */
#define LOSS_CAUSES(X)                                                                         \
    X(LOSS_READER_BEHIND, "reader behind", "overwritten before they were saved")               \
    X(LOSS_NO_SLOT, "too many threads", "there was no room for the thread")                    \
    X(LOSS_NO_SITE, "too many sites", "there was no room for the name")                        \
    X(LOSS_NO_TOTAL, "totals full", "calls that are missing from the totals")                  \
    X(LOSS_BUSY, "busy", "made by a signal handler while its thread was recording")            \
    X(LOSS_TOO_LARGE, "too large", "over 1 MiB, or over about a quarter of size=")             \
    X(LOSS_ABANDONED, "zone not ended", "zones left by longjmp, thread exit or a missing end") \
    X(LOSS_UNMATCHED, "zone not begun", "ends of zones that were not open on that thread")     \
    X(LOSS_UNSAMPLED, "not sampled",                                                           \
      "samples missed: from outside, no access or a thread too brief to catch; from inside, "  \
      "signal blocked, no timer, small signal stack or between ticks")                         \
    X(LOSS_THROTTLED, "throttled", "left out by throttle=; zones still count in the totals")   \
    X(LOSS_NO_FIBER, "too many fibers", "fibers whose open zones cannot be shown")             \
    X(LOSS_PERF_BUFFER, "perf buffer full",                                                    \
      "dropped by the kernel before tacho read them; lower the rate, or give tacho more CPU "  \
      "time. A low ulimit -l also shrinks the buffers")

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

/* Why a larger size= would not give a process more room. Stored: only append. */
enum obstacle {
    OBSTACLE_FILTER = 1 << 0,       /* a seccomp filter refused both ways to reserve a page */
    OBSTACLE_NO_SPACE = 1 << 1,     /* the file system, or the machine, had no page to give */
    OBSTACLE_FILE_LIMIT = 1 << 2,   /* RLIMIT_FSIZE made the region smaller */
    OBSTACLE_LARGEST = 1 << 3,      /* no region is larger */
    OBSTACLE_THREAD_COUNT = 1 << 4, /* this and the next concern only threads */
    OBSTACLE_THREAD_MEMORY = 1 << 5,
    OBSTACLE_SITE_COUNT = 1 << 6, /* this and the next only sites; readers see them by the ids */
    OBSTACLE_FIELD_COUNT = 1 << 7,
    OBSTACLE_UNKNOWN = 1 << 8, /* of a fleet, whose sums do not keep them */
};

/* What gives a process with these obstacles more room in its region, as a clause. */
static inline const char *room_remedy(uint64_t obstacles)
{
    if (obstacles & OBSTACLE_UNKNOWN)
        return "the report of a `tacho dump` of that process has the remedy";
    if (obstacles & OBSTACLE_FILTER)
        return "the program's seccomp filter keeps the region from growing, so allow madvise or "
               "futex in it";
    if (obstacles & OBSTACLE_NO_SPACE)
        return "the region's directory ran out of space, so free some, or set TACHO_DIR";
    if (obstacles & OBSTACLE_FILE_LIMIT)
        return "raise ulimit -f, which keeps the region below size=";
    if (obstacles & OBSTACLE_LARGEST)
        return "no region is larger than these 2 GiB, so record less";
    return "raise size=";
}

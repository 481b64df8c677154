/* What changed between two sides, by name; how much of that could be noise or a busy machine; and
 * whether it fails a limit. */
#pragma once

#include "tool/analysis/diff_endings.h"
#include "tool/analysis/diff_side.h"

/* Of the means of the two sides. */
struct change {
    double before;
    double after;
    double margin;    /* noise almost never exceeds it; NAN if that is not known */
    bool is_real;     /* past its margin, and large enough to matter */
    bool may_be_load; /* real, but time spent waiting for a CPU can account for it */
    bool is_void;     /* a decrease that a new failure can account for, and so not real */
    bool is_over_limit;
};

enum diff_total {
    TOTAL_CPU,
    TOTAL_ELAPSED,
    TOTAL_WAITING,
    TOTAL_RUNNABLE,
    TOTAL_PEAK,
    TOTAL_LIVE,
    TOTAL_ALLOCATED,
    TOTAL_HEAP_PEAK,
    TOTAL_COUNT
};

struct total_change {
    const char *key;
    const char *title;
    bool is_bytes;
    bool is_known; /* on both sides */
    struct change change;
};

/* enum side_table says what the figures are. */
struct row_change {
    const char *name;
    const char *detail;
    struct change of[2]; /* a zone's mean is 0 on a side with no calls */
    uint64_t p99_ns[2];  /* of a zone; 0 if not known */
    bool is_idle;        /* a wait */
    const char *user;    /* of a library's function: the user's one under which it changed most */
};

/* It borrows from its sides. */
struct diff {
    const struct diff_side *inputs[2];
    const struct summary *sides[2]; /* of the latest recording of each */
    double scales[2];               /* of their samples */
    struct diff_question question;

    GArray *endings; /* struct ending_change */
    bool has_new_failure;
    bool has_functions; /* they could be compared */
    struct total_change totals[TOTAL_COUNT];
    GArray *rows[SIDE_TABLE_COUNT]; /* those with a real change, the largest first */
    GPtrArray *regressions;         /* a sentence for each; none without a limit */
    GArray *obstacles;              /* struct caveat: why the sides cannot be compared */
    GArray *caveats;
};

struct diff *diff_new(const struct diff_side *before, const struct diff_side *after);
void diff_free(struct diff *diff);

/* Never without a limit. */
bool diff_fails(const struct diff *diff);

/* What changed between two summaries, by name, and how much of that could be noise. */
#pragma once

#include "tool/analysis/caveats.h"

enum diff_basis {
    DIFF_PER_RUN,
    DIFF_PER_SECOND,
    DIFF_PER_CPU_SECOND,
    DIFF_PER_CALL, /* of a zone */
};

struct diff_question {
    enum diff_basis basis;
    const char *zone;
    double limit_percent; /* negative for none */
};

struct change {
    double before;
    double after;
    double margin; /* noise almost never exceeds it; NAN if that is not known */
    bool is_real;  /* past its margin, and large enough to matter */
    bool is_over_limit;
};

struct function_change {
    const struct function *function;
    struct change self_ns;
    struct change total_ns;
};

struct zone_change {
    const char *name;
    struct change calls;
    struct change mean_ns; /* 0 on a side with no calls */
    uint64_t p99_ns[2];    /* 0 if not known */
};

/* Amounts are divided by the basis. */
struct diff {
    const struct summary *sides[2];
    struct diff_question question;
    double scales[2];
    struct change cpu_ns;
    GArray *functions;      /* those with a real change, the largest first */
    GArray *zones;          /* likewise */
    GPtrArray *regressions; /* a sentence for each change that is over the limit */
    GArray *caveats;
};

/* The summaries need SUMMARY_CPU and SUMMARY_ZONES. Fails if one has nothing to divide by. */
struct diff *diff_new(const struct summary *before, const struct summary *after,
                      const struct diff_question *question, GError **error);
void diff_free(struct diff *diff);

/* "run", "second", "second of CPU time" or "call of NAME". Free it. */
char *diff_basis_name(const struct diff_question *question);

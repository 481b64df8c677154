/* Where the slow instances of a population begin, judged by its durations alone. */
#pragma once

#include "tool/analysis/why/populations.h"

/* The bulk of a population. */
struct bulk {
    int64_t centre_ns;      /* the median, or under a backlog the duration of the fast ones */
    int64_t spread_ns;      /* how much ordinary instances differ from each other */
    int64_t fence_ns;       /* an instance that took longer is apart from the bulk */
    int64_t typical_max_ns; /* the longest that slow ones are compared with */
};

struct bulk bulk_of(const struct population *population);

/* 0 if none was drawn. */
int64_t drawn_percentile(const struct population *population, double percent);

/* How many of the instances, from the first, are to be explained together: those apart from the
 * bulk, down to the last tier that matters. 0 if none is apart. */
guint cut_tiers(const struct bulk *bulk, const struct why_instance *slowest_first, guint count);

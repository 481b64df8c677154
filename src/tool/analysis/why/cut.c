/* Finds the bulk of a distribution, and the tiers of instances that stand apart from it.
 *
 * A fixed percentile either splits a common cause or buries a rare one among ordinary instances.
 * So a tier is judged by its total excess over the bulk, however few or many instances it has.
 */
#include "tool/analysis/why/cut.h"

#include "common/format/percentile.h"

enum {
    FENCE_SPREADS = 6,   /* four standard deviations, if durations are normal */
    FENCE_MIN_PARTS = 4, /* and at least a quarter more than the centre */
    MODE_PARTS = 4,      /* what over a quarter of the instances do is ordinary */
    MODE_MIN_COUNT = 10,
    BACKLOG_RATIO = 8, /* of the median to the fastest tenth */
    TIER_RATIO = 3,    /* of a tier's greatest excess to its least */
    STALL_NS = 1000000,
    RECURRING_STALLS = 3, /* fewer may be accidents, which must not set the scale */
    FAR_RATIO = 20,       /* a tier this far below the others is explained apart, however large */
    DILUTION_RATIO = 20,  /* what is no stall is not averaged with ones this much longer */
};

static const double OVER_MODE_SHARE = 0.1; /* of the excess, for those apart from a second mode */

/* A tier of n instances needs an nth of TIER_LONE_SHARE, because a few may be accidents. */
static const double TIER_LONE_SHARE = 0.5;
static const double TIER_MIN_SHARE = 0.05;
static const double ACCIDENT_MAX_NS = 50000000; /* a scheduler seldom causes a longer delay */
static const double TIER_EDGE = 0.75; /* of the least excess, for what is still in the tier */

/* Durations from a damaged file may be anything. */
static int64_t clamped_ns(double time_ns)
{
    return (int64_t)MIN(time_ns, (double)(INT64_MAX / 2));
}

static int64_t percentile_from(const GArray *drawn, guint first, double percent)
{
    guint count = drawn->len - first;
    return count > 0 ? duration_at(drawn, first + percentile_rank(count, percent) - 1) : 0;
}

int64_t drawn_percentile(const struct population *population, double percent)
{
    return percentile_from(population->drawn, 0, percent);
}

static struct bulk bulk_around(int64_t centre_ns, int64_t spread_ns)
{
    double margin_ns = MAX(FENCE_SPREADS * (double)spread_ns, (double)centre_ns / FENCE_MIN_PARTS);
    return (struct bulk){centre_ns, spread_ns, clamped_ns((double)centre_ns + margin_ns),
                         clamped_ns(2 * (double)centre_ns + WHY_SAMPLE_COST_NS)};
}

/* The spread is that of the narrower side, because the other may reach into a second mode. */
static struct bulk bulk_from(const GArray *drawn, guint first)
{
    int64_t median_ns = percentile_from(drawn, first, 50);
    return bulk_around(median_ns, MIN(median_ns - percentile_from(drawn, first, 10),
                                      percentile_from(drawn, first, 75) - median_ns));
}

static guint count_within(const GArray *fastest_first, int64_t limit_ns)
{
    guint count = fastest_first->len;
    while (count > 0 && duration_at(fastest_first, count - 1) > limit_ns)
        count--;
    return count;
}

static double excess_over(const GArray *instances, const struct bulk *bulk)
{
    double total_ns = 0;
    for (guint i = 0; i < instances->len; i++) {
        if (duration_at(instances, i) > bulk->fence_ns)
            total_ns += (double)(duration_at(instances, i) - bulk->centre_ns);
    }
    return total_ns;
}

/* A large second mode, such as cache misses, is the slow set only if little lies beyond it. */
static void allow_for_mode(struct bulk *bulk, const struct population *population)
{
    const GArray *drawn = population->drawn;
    guint within = count_within(drawn, bulk->fence_ns);
    if (drawn->len - within < MAX(drawn->len / MODE_PARTS, MODE_MIN_COUNT))
        return;
    struct bulk mode = bulk_from(drawn, within);
    /* A broad tail is no mode, and its fence could fall in the midst of the slow ones. */
    if (mode.spread_ns > mode.centre_ns / 2)
        return;
    bulk->spread_ns = MAX(bulk->spread_ns, mode.spread_ns);
    double all_ns = excess_over(drawn, bulk) * (double)population->count / drawn->len;
    if (excess_over(population->slowest, &mode) >= OVER_MODE_SHARE * all_ns) {
        bulk->fence_ns = mode.fence_ns;
        bulk->typical_max_ns = MAX(bulk->typical_max_ns, mode.fence_ns);
    }
}

/* When most instances queue, the median is slow itself, and only the fastest are typical. */
static void allow_for_backlog(struct bulk *bulk, const struct population *population)
{
    int64_t median_ns = bulk->centre_ns;
    int64_t fast_ns = drawn_percentile(population, 10);
    if (population->max_ns > bulk->fence_ns || median_ns / BACKLOG_RATIO < fast_ns ||
        median_ns - fast_ns < STALL_NS)
        return;
    *bulk = bulk_around(fast_ns, 0);
    bulk->fence_ns = median_ns / 2;
}

struct bulk bulk_of(const struct population *population)
{
    struct bulk bulk = bulk_from(population->drawn, 0);
    allow_for_mode(&bulk, population);
    allow_for_backlog(&bulk, population);
    return bulk;
}

/* Tiers. */

struct ladder {
    const struct why_instance *instances; /* slowest first */
    guint count;
    int64_t centre_ns;
};

static double excess_at(const struct ladder *ladder, guint index)
{
    return (double)(ladder->instances[index].duration_ns - ladder->centre_ns);
}

static guint end_of_at_least(const struct ladder *ladder, guint from, double least_ns)
{
    while (from < ladder->count && excess_at(ladder, from) >= least_ns)
        from++;
    return from;
}

static double excess_between(const struct ladder *ladder, guint from, guint to)
{
    double total_ns = 0;
    for (guint i = from; i < to; i++)
        total_ns += excess_at(ladder, i);
    return total_ns;
}

/* Leaves out the crowd of short delays, such as a sample's own cost, if there are far longer ones.
 */
static void drop_crowd(struct ladder *ladder)
{
    ladder->count = end_of_at_least(ladder, 0, WHY_SAMPLE_COST_NS) ?: ladder->count;
    if (ladder->count >= RECURRING_STALLS)
        ladder->count =
            end_of_at_least(ladder, 0, excess_at(ladder, RECURRING_STALLS - 1) / DILUTION_RATIO);
    guint stalls = end_of_at_least(ladder, 0, STALL_NS);
    if (stalls > 0)
        ladder->count = end_of_at_least(
            ladder, stalls, excess_between(ladder, 0, stalls) / stalls / DILUTION_RATIO);
}

guint cut_tiers(const struct bulk *bulk, const struct why_instance *slowest_first, guint count)
{
    struct ladder ladder = {slowest_first, 0, bulk->centre_ns};
    while (ladder.count < count && slowest_first[ladder.count].duration_ns > bulk->fence_ns)
        ladder.count++;
    drop_crowd(&ladder);

    double all_ns = excess_between(&ladder, 0, ladder.count);
    guint cut = 0;
    for (guint from = 0, to; from < ladder.count; from = to) {
        to = end_of_at_least(&ladder, from + 1, excess_at(&ladder, from) / TIER_RATIO);
        if (cut > 0 && FAR_RATIO * excess_at(&ladder, from) < excess_at(&ladder, cut - 1))
            break;
        double share = excess_between(&ladder, from, to) / all_ns;
        bool may_be_accident =
            excess_at(&ladder, from) < ACCIDENT_MAX_NS && share < TIER_LONE_SHARE / (to - from);
        if (from == 0 || (share >= TIER_MIN_SHARE && !may_be_accident))
            cut = to;
    }
    return cut > 0 ? end_of_at_least(&ladder, cut, TIER_EDGE * excess_at(&ladder, cut - 1)) : 0;
}

/* The significance test for waits.
 *
 * Slow instances are chosen by their duration, so where all instances wait, the slowest always
 * waited longer than the rest, and comparing the two groups proves nothing. The question is
 * whether the ordinary variation of the population could have produced so many so long.
 */
#include "tool/analysis/why/waits.h"

/* Shorter waits have no marker by default, and are only sampled. */
static const double UNTIMED_NS = 1000000;
static const double UNTIMED_LOCK_NS = 100000;

/* Ratios are of a wait in the slow instances that have it to the same wait in typical ones. */
static const double MIN_RATIO = 1.5;
static const double QUEUE_RATIO = 2.5; /* one more job ahead in a uniform pool doubles a wait */
static const double SLEEP_RATIO = 3;
static const double TAIL_RATIO = 12; /* more than the tail of an exponential distribution has */
static const double NEW_WAIT_RATIO = 50;

static const double HICCUP_NS = 2000000; /* a late wake-up or an interrupt can add this much */
static const double LONG_NS = 5000000;
static const double RECURRING = 10; /* instances */
static const double MIN_SAMPLES = 5;

/* An exponential tail's mean is 1.7 spreads. Twice that allows for heavier ones. */
static const double TAIL_SPREADS = 3.4;

/* What a typical instance may have waited there without a sample's hitting it. */
static double unseen_ns(const struct why_finding *finding, enum why_kind kind)
{
    double left_ns = finding->typical.mean_ns;
    for (enum why_kind seen = 0; seen < WHY_KIND_COUNT; seen++)
        left_ns -= finding->typical.kind_ns[seen];
    double most_ns = kind == WHY_LOCK ? UNTIMED_LOCK_NS : UNTIMED_NS;
    return kind == WHY_PARKED ? 0 : CLAMP(left_ns, 0, most_ns);
}

bool wait_is_usual(const struct why_finding *finding, enum why_kind kind, struct weight weight)
{
    return weight.typical_ns + unseen_ns(finding, kind) > finding->typical.mean_ns / 4;
}

/* The chance that an exponential tail has `count` instances with `excess_ns` or more. */
static double chance_in_tail(const struct why_finding *finding, double count, double excess_ns)
{
    double scale_ns = MAX(TAIL_SPREADS * (double)finding->spread_ns, 1);
    double each = MAX(exp(-excess_ns / scale_ns) / 2, DBL_MIN);
    return chance_of_hits(count, MAX((double)finding->count, count), each);
}

/* A sample that is no longer than the error of its ends may have been outside its instance. */
static bool is_established(const struct why_finding *finding, struct weight weight, double each_ns)
{
    return 2 * weight.sampled_ns < weight.slow_ns || weight.slow_parts >= MIN_SAMPLES ||
           each_ns >= 1.5 * (double)wait_sample_error_ns(finding->process);
}

bool wait_stands_out(const struct why_finding *finding, enum why_kind kind, struct weight weight,
                     uint64_t instances)
{
    /* Weighted by length, so that instances which are slow for another reason do not dilute it. */
    double total_ns = weight.slow_ns * finding->slow.instances->len;
    double each_ns = MAX(total_ns / (double)MAX(instances, 1), weight.squares / weight.slow_ns);
    double count = total_ns / each_ns;
    double usual_ns = MAX(weight.typical_ns + unseen_ns(finding, kind), 1);
    double ratio = each_ns / usual_ns;
    double excess_ns = each_ns - usual_ns;
    if (ratio < MIN_RATIO || !is_established(finding, weight, each_ns))
        return false;
    if (ratio >= NEW_WAIT_RATIO || !wait_is_usual(finding, kind, weight))
        return true;
    if (excess_ns < HICCUP_NS && (count < RECURRING || ratio < 2 * QUEUE_RATIO))
        return false;
    if (ratio < (kind == WHY_SLEEP ? SLEEP_RATIO : QUEUE_RATIO) &&
        (excess_ns < LONG_NS || count < RECURRING))
        return false;
    return ratio >= TAIL_RATIO || chance_in_tail(finding, count, excess_ns) < CHANCE_LIMIT;
}

/* The significance test for waits.
 *
 * Slow instances are chosen by their duration, so where all instances wait, the slowest always
 * waited longer than the rest, and comparing the two groups proves nothing. The question is
 * whether the ordinary variation of the population could have produced so many so long.
 */
#include "tool/analysis/why/waits.h"

#include "tool/analysis/why/chain.h"
#include "tool/util/text.h"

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

/* A wait of a few time slices is like preemptions a third as long. A longer one must be matched. */
static const double TIME_SLICES_NS = 15000000;
static const double NOISE_RATIO = 3;
static const double ALIKE_MIN = 3; /* instances */

/* An exponential tail's mean is 1.7 spreads. Twice that allows for heavier ones. */
static const double TAIL_SPREADS = 3.4;

/* What a typical instance may have waited there unseen. Short waits are merged into samples that
 * have the stack of just one of them, or none, so all such time of the kind is in doubt. */
static double unseen_ns(const struct why_finding *finding, enum why_kind kind, struct weight weight)
{
    double left_ns = finding->typical.mean_ns - weight.typical_ns;
    for (enum why_kind seen = 0; seen < WHY_KIND_COUNT; seen++)
        left_ns -= seen == kind || seen == WHY_OTHER ? 0 : finding->typical.kind_ns[seen];
    double most_ns = kind == WHY_LOCK ? UNTIMED_LOCK_NS : UNTIMED_NS;
    return kind == WHY_PARKED ? 0 : CLAMP(left_ns, 0, most_ns);
}

bool wait_is_usual(const struct why_finding *finding, enum why_kind kind, struct weight weight)
{
    /* On a busy machine, most of a short wait is counted as the wait for a CPU that follows it. */
    double own_ns = finding->typical.mean_ns - finding->typical.kind_ns[WHY_RUNNABLE];
    return weight.typical_parts >= MIN_SAMPLES ||
           weight.typical_ns + unseen_ns(finding, kind, weight) > own_ns / 4;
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
    double usual_ns = MAX(weight.typical_ns + unseen_ns(finding, kind, weight), 1);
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

static double queued_ns(const struct why_instance *instance)
{
    double total_ns = 0;
    for (uint32_t i = 0; i < instance->part_count; i++)
        total_ns +=
            instance->parts[i].kind == WHY_RUNNABLE ? (double)instance->parts[i].time_ns : 0;
    return total_ns;
}

/* A usual wait leads to its usual work in any case, so the root must account for most of it. A
 * chain that ends in a worker's wait for work has found nothing. */
static bool has_root(const struct why_cause *cause)
{
    const struct why_chain *chain = cause_heaviest_chain(cause);
    if (!chain)
        return false;
    const struct why_hop *root = chain_root(chain);
    return (root->peer || root->place.kind != WHY_OTHER) &&
           (chain->is_distinct || chain->share + chain->queued_share > 0.5);
}

/* Every hand-off meets a busy core now and then. The thread that was waited for did no more work.
 */
static bool is_late_wake_up(const struct why_cause *cause)
{
    const struct why_chain *chain = cause_heaviest_chain(cause);
    bool has_work = has_root(cause) && (chain->is_distinct || chain->share > chain->queued_share);
    for (guint i = 0; has_work && i < chain->hops->len; i++) {
        enum why_kind kind = chain_hop(chain, i)->place.kind;
        bool ends_trace =
            i + 1 < chain->hops->len && chain_hop(chain, i + 1)->basis == HOP_MEANWHILE;
        has_work = kind != WHY_RUNNABLE && !(ends_trace && kind == WHY_OTHER);
    }
    /* A wait on a condition that is under its marker's threshold has no link. */
    bool is_hand_off = cause->is_linked || cause->place.kind == WHY_OTHER;
    return cause->is_usual && is_hand_off && !has_work && cause->each_ns < HICCUP_NS;
}

static bool is_like_noise(const struct why_finding *finding, const struct why_cause *cause)
{
    double ratio = cause->each_ns < TIME_SLICES_NS ? NOISE_RATIO : 1;
    if (!cause->is_usual || has_root(cause) ||
        ratio * finding->slow.kind_ns[WHY_RUNNABLE] < cause->extra_ns)
        return false;
    double alike = 0;
    for (guint i = 0; i < finding->slow.instances->len; i++)
        alike += ratio * queued_ns(group_instance(&finding->slow, i)) >= cause->each_ns;
    return alike >= ALIKE_MIN && ratio * alike >= (double)cause->affected;
}

/* Causes are in an array, so the later ones are about to move up. */
static void forget_cause(const struct why_group *group, const struct why_cause *cause)
{
    for (guint i = 0; i < group->instances->len; i++) {
        const struct why_instance *instance = group_instance(group, i);
        for (uint32_t at = 0; at < instance->part_count; at++) {
            struct why_part *part = &instance->parts[at];
            if (part->cause && part->cause >= cause)
                part->cause = part->cause == cause ? NULL : part->cause - 1;
        }
    }
}

void waits_dismiss_noise(struct why_finding *finding)
{
    double dismissed_ns = 0;
    for (guint i = finding->causes->len; i-- > 0;) {
        const struct why_cause *cause = &g_array_index(finding->causes, struct why_cause, i);
        if (!is_like_noise(finding, cause) && !is_late_wake_up(cause))
            continue;
        dismissed_ns += cause->extra_ns;
        forget_cause(&finding->slow, cause);
        forget_cause(&finding->typical, cause);
        g_array_remove_index(finding->causes, i);
    }
    finding->unexplained_ns += dismissed_ns;
    if (dismissed_ns > 0)
        caveats_add(finding->caveats, "busy_machine",
                    "%s of the unexplained time is in waits that typical ones have too. They grew "
                    "no more than the waits for a CPU did, so a busy machine can account for it.",
                    text_duration((int64_t)dismissed_ns).text);
}

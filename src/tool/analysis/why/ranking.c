/* Durations chose the findings. Only their causes tell noise and idleness from a problem. */
#include "tool/analysis/why/ranking.h"

#include "tool/analysis/why/chain.h"
#include "tool/analysis/why/machine.h"

/* Of a lower tier's extra time, what must have a cause for the tier to be shown. */
static const double MIN_EXPLAINED = 0.25;
static const double NOISE_TIMES = 8;
static const double BRIEF_NS = 500000;
static const double BRIEF_SHARE = 0.01; /* of a stall that recurs */

static const struct why_cause *cause_at(const struct why_finding *finding, guint index)
{
    return &g_array_index(finding->causes, struct why_cause, index);
}

static bool is_preemption(const struct why_cause *cause)
{
    const struct why_chain *chain = cause_heaviest_chain(cause);
    return cause->place.kind == WHY_RUNNABLE ||
           (chain && chain_root(chain)->place.kind == WHY_RUNNABLE &&
            (cause->is_usual || cause->place.kind != WHY_LOCK));
}

/* The mean extra time that is the program's own doing, and may come again. */
static double recurring_ns(const struct why_finding *finding)
{
    double total_ns = 0;
    for (guint i = 0; i < finding->causes->len; i++) {
        const struct why_cause *cause = cause_at(finding, i);
        if (!is_preemption(cause) && !cause->is_idle && !cause->is_warm_up)
            total_ns += cause->extra_ns;
    }
    return total_ns;
}

static bool is_idle(const struct why_finding *finding)
{
    return finding->causes->len > 0 && cause_at(finding, 0)->is_idle;
}

static double total_ns(const struct why_finding *finding, double mean_ns)
{
    return mean_ns * (double)finding->slow_count;
}

/* A crowd of brief delays, however large, does not outrank stalls that have a cause. */
static bool outranks(const struct why_finding *lower, const struct why_finding *upper)
{
    if (is_idle(upper))
        return true;
    double brief_ns = MAX(BRIEF_NS, upper->slow_count > 1 ? BRIEF_SHARE * recurring_ns(upper) : 0);
    if (lower->extra_ns < brief_ns && recurring_ns(upper) > 0)
        return false;
    double upper_ns = lower->extra_ns < WHY_SAMPLE_COST_NS ? upper->extra_ns : recurring_ns(upper);
    return total_ns(lower, recurring_ns(lower)) > total_ns(upper, upper_ns);
}

/* Whether a cause is the waits for a CPU that neither one recorded thread nor a quota accounts for.
 */
static bool is_machine_noise(const struct why_cause *cause)
{
    const struct why_chain *chain = cause_heaviest_chain(cause);
    return cause->place.kind == WHY_RUNNABLE && !machine_culprit(cause) &&
           (!chain || !chain_root(chain)->thread || chain->share < 0.5);
}

/* What the program can mend comes before a busy machine, unless it is slight beside that. */
static void lead_with_own(const struct why_finding *finding)
{
    if (finding->causes->len < 2)
        return;
    struct why_cause *causes = (struct why_cause *)finding->causes->data;
    struct why_cause first = causes[0];
    const struct why_cause *next = &causes[1];
    if (is_machine_noise(&first) && !is_preemption(next) && !next->is_idle && !next->is_warm_up &&
        (!next->is_usual || next->chains) && NOISE_TIMES * next->extra_ns >= first.extra_ns) {
        causes[0] = *next;
        causes[1] = first;
    }
}

/* Behind a loaded proxy all requests wait, and only the backend's own show what for. */
static void lead_with_explained(GPtrArray *findings)
{
    const struct why_finding *first = findings->pdata[0];
    if (first->subject != SUBJECT_REQUEST || recurring_ns(first) >= MIN_EXPLAINED * first->extra_ns)
        return;
    for (guint i = 1; i < findings->len; i++) {
        const struct why_finding *other = findings->pdata[i];
        if (other->subject == SUBJECT_REQUEST && other->below_ns == 0 &&
            recurring_ns(other) >= 2 * MIN_EXPLAINED * other->extra_ns) {
            g_ptr_array_insert(findings, 0, g_ptr_array_steal_index(findings, i));
            return;
        }
    }
}

void findings_rank(struct why *why)
{
    GPtrArray *findings = why->findings;
    for (guint i = 0; i < findings->len; i++)
        lead_with_own(findings->pdata[i]);
    guint last = findings->len - 1;
    if (((struct why_finding *)findings->pdata[last])->below_ns > 0) {
        struct why_finding *lower = g_ptr_array_steal_index(findings, last);
        if (recurring_ns(lower) < MIN_EXPLAINED * lower->extra_ns)
            why->dropped = lower;
        else
            g_ptr_array_insert(findings, outranks(lower, findings->pdata[0]) ? 0 : 1, lower);
    }
    lead_with_explained(findings);
    for (guint i = findings->len - 1; i-- > 0;) {
        if (is_idle(findings->pdata[i]))
            g_ptr_array_add(findings, g_ptr_array_steal_index(findings, i));
    }
}

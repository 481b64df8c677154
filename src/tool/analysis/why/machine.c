#include "tool/analysis/why/machine.h"

static const double MOST = 0.5;
static const double UNSEEN_MIN_SHARE = 0.25; /* of the extra time */

const char *machine_culprit(const struct why_cause *cause)
{
    if (cause->place.kind != WHY_RUNNABLE || cause->slow_ns <= 0)
        return NULL;
    if (cause->withheld_ns[WITHHELD_BY_QUOTA] >= MOST * cause->slow_ns)
        return "the cgroup's CPU quota";
    return cause->withheld_ns[WITHHELD_BY_HYPERVISOR] >= MOST * cause->slow_ns ? "the hypervisor"
                                                                               : NULL;
}

static void explain_runnable(struct withheld *withheld, const struct why_part *part, guint count)
{
    const struct thread *thread = part->carrier ?: part->instance->thread;
    int64_t left_ns = part->time_ns;
    for (enum withholder by = 0; by < WITHHOLDER_COUNT && left_ns > 0; by++) {
        int64_t taken_ns = withheld_take(withheld, by, thread, part->start_ns, part->end_ns);
        taken_ns = MIN(taken_ns, left_ns);
        part->cause->withheld_ns[by] += (double)taken_ns / count;
        left_ns -= taken_ns;
    }
}

/* Of its time that no part claims. A period of that may be computing that had no sample. */
static int64_t stolen_unseen_ns(struct withheld *withheld, const struct why_instance *instance)
{
    uint32_t rate_hz = instance->thread->process->rate_hz;
    int64_t unseen_ns = rate_hz ? instance->duration_ns - 1000000000 / rate_hz : 0;
    for (uint32_t i = 0; i < instance->part_count; i++)
        unseen_ns -= instance->parts[i].time_ns;
    if (unseen_ns <= 0)
        return 0;
    int64_t end_ns = instance->start_ns + instance->duration_ns;
    int64_t stolen_ns = withheld_take(withheld, WITHHELD_BY_HYPERVISOR, instance->thread,
                                      end_ns - unseen_ns, end_ns);
    return (double)stolen_ns >= MOST * (double)unseen_ns ? stolen_ns : 0;
}

static void group_repoint(const struct why_group *group, uintptr_t old_start, GArray *causes,
                          guint inserted)
{
    for (guint i = 0; i < group->instances->len; i++) {
        const struct why_instance *instance = group_instance(group, i);
        for (uint32_t at = 0; at < instance->part_count; at++) {
            struct why_part *part = &instance->parts[at];
            size_t index = ((uintptr_t)part->cause - old_start) / sizeof *part->cause;
            if (part->cause)
                part->cause = &g_array_index(causes, struct why_cause, index + (index >= inserted));
        }
    }
}

/* The parts point to the causes, which this moves. */
static void cause_insert(struct why_finding *finding, guint at, const struct why_cause *cause)
{
    uintptr_t old_start = (uintptr_t)finding->causes->data;
    g_array_insert_vals(finding->causes, at, cause, 1);
    group_repoint(&finding->slow, old_start, finding->causes, at);
    group_repoint(&finding->typical, old_start, finding->causes, at);
}

static void add_steal(struct withheld *withheld, struct why_finding *finding)
{
    guint count = finding->slow.instances->len;
    struct why_cause cause = {.place.kind = WHY_RUNNABLE};
    for (guint i = 0; i < count; i++) {
        int64_t stolen_ns = stolen_unseen_ns(withheld, group_instance(&finding->slow, i));
        cause.slow_ns += (double)stolen_ns / count;
        cause.instances += stolen_ns > 0;
    }
    cause.extra_ns = floor(MIN(cause.slow_ns, finding->unexplained_ns));
    if (cause.instances == 0 || cause.extra_ns < MAX(UNSEEN_MIN_SHARE * finding->extra_ns, 1))
        return;
    cause.withheld_ns[WITHHELD_BY_HYPERVISOR] = cause.slow_ns;
    cause.affected = cause.instances;
    cause.each_ns = cause.extra_ns * count / (double)cause.instances;
    finding->unexplained_ns -= cause.extra_ns;

    guint at = 0;
    const struct why_cause *before = (const struct why_cause *)finding->causes->data;
    while (at < finding->causes->len && before[at].extra_ns >= cause.extra_ns)
        at++;
    cause_insert(finding, at, &cause);
}

void machine_explain(struct withheld *withheld, struct why_finding *finding)
{
    guint count = finding->slow.instances->len;
    withheld_restore(withheld);
    for (guint i = 0; i < count; i++) {
        const struct why_instance *instance = group_instance(&finding->slow, i);
        for (uint32_t at = 0; at < instance->part_count; at++) {
            const struct why_part *part = &instance->parts[at];
            if (part->kind == WHY_RUNNABLE && part->cause)
                explain_runnable(withheld, part, count);
        }
    }
    add_steal(withheld, finding);
    for (guint i = 0; i < finding->causes->len; i++) {
        struct why_cause *cause = &g_array_index(finding->causes, struct why_cause, i);
        cause->object = machine_culprit(cause) ?: cause->object;
    }
}

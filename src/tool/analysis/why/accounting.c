/* Divides each instance's duration among its parts. Waits have a start and an end; CPU samples
 * share the time that remains.
 *
 * A CPU sample's weight cannot be trusted in a slow instance: taking it cost time, and a tick both
 * samples a thread and preempts it, so instances with a sample are chosen more often than others.
 */
#include "tool/analysis/why/accounting.h"

#include "common/format/scheduling.h"

enum {
    WAIT_SOURCES = SOURCE_WAIT_SAMPLE + 1,
    WAKE_UP_ERROR_NS = 1000000, /* of the end of a wait for a CPU */
};

/* Credits the interval to the waits in progress, the most precise source first. */
static void credit(struct why_part *const begun[WAIT_SOURCES], int64_t from_ns, int64_t to_ns)
{
    for (int source = 0; source < WAIT_SOURCES; source++) {
        int64_t end_ns = begun[source] ? MIN(begun[source]->end_ns, to_ns) : from_ns;
        if (end_ns > from_ns) {
            begun[source]->time_ns += end_ns - from_ns;
            from_ns = end_ns;
        }
    }
}

/* A thread that waits for the GIL wakes now and then to ask again. A CPU would not have helped. */
static bool is_between_rounds(const struct why_part *part, const struct why_part *call)
{
    return part->kind == WHY_RUNNABLE && call && !g_strcmp0(call->call, WAIT_CALL_GIL) &&
           part->end_ns + WAKE_UP_ERROR_NS < call->end_ns;
}

static void divide_waits(const struct why_instance *instance)
{
    struct why_part *begun[WAIT_SOURCES] = {0};
    int64_t now_ns = instance->start_ns;
    for (uint32_t i = 0; i < instance->part_count; i++) {
        struct why_part *part = &instance->parts[i];
        if ((int)part->source >= WAIT_SOURCES || is_between_rounds(part, begun[SOURCE_TIMED_CALL]))
            continue;
        credit(begun, now_ns, part->start_ns);
        now_ns = part->start_ns;
        if (!begun[part->source] || part->end_ns > begun[part->source]->end_ns)
            begun[part->source] = part;
    }
    credit(begun, now_ns, instance->start_ns + instance->duration_ns);

    /* If a timed call covers most of a sampled wait, the rest is sampling error: drop it. */
    for (uint32_t i = 0; i < instance->part_count; i++) {
        struct why_part *part = &instance->parts[i];
        if (part->source == SOURCE_WAIT_SAMPLE && 2 * part->time_ns < part->end_ns - part->start_ns)
            part->time_ns = 0;
    }
}

/* A part without a stack is in the innermost child zone around its middle. */
static void name_zones(const struct why_instance *instance)
{
    g_autoptr(GPtrArray) open = g_ptr_array_new();
    for (uint32_t i = 0; i < instance->part_count; i++) {
        struct why_part *part = &instance->parts[i];
        while (open->len > 0 &&
               ((struct why_part *)open->pdata[open->len - 1])->end_ns <= part->start_ns)
            g_ptr_array_set_size(open, (int)open->len - 1);
        if (part->source == SOURCE_CHILD_ZONE)
            g_ptr_array_add(open, part);
        int64_t middle_ns = part->start_ns + (part->end_ns - part->start_ns) / 2;
        for (guint depth = open->len; !part->stack && !part->zone && depth-- > 0;) {
            const struct why_part *child = open->pdata[depth];
            part->zone = child->end_ns > middle_ns ? child->zone : NULL;
        }
    }
}

/* A wait for a major fault that nobody watched has only its zones. It was found by the next sample,
 * and if that was in a fault too, it says where. */
static void locate_faults(const struct why_instance *instance)
{
    const struct why_part *next = NULL;
    for (uint32_t i = instance->part_count; i-- > 0;) {
        struct why_part *part = &instance->parts[i];
        if (part->source == SOURCE_CPU_SAMPLE)
            next = part;
        else if (part->kind == WHY_FAULT && next && next->kind == WHY_FAULT &&
                 (part->stack->frame->site || !part->stack->caller))
            part->stack = next->stack;
    }
}

struct cpu_count {
    uint64_t samples;
    double sampled_ns;
    double heaviest_ns;
    double room_ns;
};

static struct cpu_count count_cpu(const struct why_instance *instance)
{
    struct cpu_count count = {.room_ns = (double)instance->duration_ns};
    for (uint32_t i = 0; i < instance->part_count; i++) {
        const struct why_part *part = &instance->parts[i];
        if (part->source == SOURCE_CPU_SAMPLE) {
            count.samples++;
            count.sampled_ns += (double)part->time_ns;
            count.heaviest_ns = MAX(count.heaviest_ns, (double)part->time_ns);
        } else {
            count.room_ns -= (double)part->time_ns;
        }
    }
    return count;
}

/* CPU samples prove that the instance ran, whatever a sampled wait's extent says. */
static void limit_sampled_waits(const struct why_instance *instance)
{
    struct cpu_count count = count_cpu(instance);
    double lacking_ns = count.sampled_ns - count.heaviest_ns - count.room_ns;
    for (uint32_t i = 0; i < instance->part_count && lacking_ns > 0; i++) {
        struct why_part *part = &instance->parts[i];
        if (part->source != SOURCE_WAIT_SAMPLE)
            continue;
        int64_t given_ns = (int64_t)MIN(lacking_ns, (double)part->time_ns);
        part->time_ns -= given_ns;
        lacking_ns -= (double)given_ns;
    }
}

static void place_cpu(const struct why_instance *instance, double factor,
                      struct cpu_evidence *evidence)
{
    for (uint32_t i = 0; i < instance->part_count; i++) {
        struct why_part *part = &instance->parts[i];
        if (part->source != SOURCE_CPU_SAMPLE)
            continue;
        int64_t placed_ns = (int64_t)((double)part->time_ns * factor);
        part->proxy_ns = placed_ns > 0 ? MAX(part->time_ns - placed_ns, 0) : 0;
        part->time_ns = placed_ns;
        evidence->placed_ns += (double)placed_ns;
        evidence->spare_ns += (double)part->proxy_ns;
    }
}

static void account_instance(struct why_instance *instance, struct why_group *group,
                             struct cpu_evidence *evidence)
{
    divide_waits(instance);
    limit_sampled_waits(instance);
    name_zones(instance);
    locate_faults(instance);
    struct cpu_count count = count_cpu(instance);
    double certain_ns = MIN(count.sampled_ns - count.heaviest_ns, count.room_ns);
    double placed_ns = MIN(count.sampled_ns + count.heaviest_ns, count.room_ns);
    group->cpu_samples += count.samples;
    evidence->sampled_instances += count.samples > 0;
    evidence->sampled_ns += count.sampled_ns;
    evidence->room_ns += count.room_ns;
    evidence->certain_ns += certain_ns;
    instance->certain_share = placed_ns > 0 ? certain_ns / placed_ns : 0;
    if (count.sampled_ns > 0)
        place_cpu(instance, placed_ns / count.sampled_ns, evidence);
}

/* An instance that is shorter than the period can run without a sample, and the samples of others
 * stand for it. Longer time without a sample was not spent running. */
static double estimate_cpu_ns(const struct why_group *group, const struct cpu_evidence *evidence)
{
    double period_ns = evidence->sampled_ns / (double)MAX(group->cpu_samples, 1);
    double possible_ns = 0;
    for (guint i = 0; i < group->instances->len; i++) {
        struct cpu_count count = count_cpu(group_instance(group, i));
        possible_ns += count.samples > 0 ? count.sampled_ns : MIN(count.room_ns, period_ns);
    }
    return MIN(possible_ns, evidence->sampled_ns);
}

static void account_group(struct why_group *group, struct cpu_evidence *evidence)
{
    guint count = group->instances->len;
    for (guint i = 0; i < count; i++)
        account_instance(group_instance(group, i), group, evidence);

    /* Only weight that did not fit in its own instance may stand for unsampled instances. */
    double unplaced_ns = MAX(estimate_cpu_ns(group, evidence) - evidence->placed_ns, 0);
    double factor = evidence->spare_ns > 0 ? unplaced_ns / evidence->spare_ns : 0;
    for (guint i = 0; i < count; i++) {
        const struct why_instance *instance = group_instance(group, i);
        for (uint32_t at = 0; at < instance->part_count; at++) {
            struct why_part *part = &instance->parts[at];
            part->proxy_ns = (int64_t)((double)part->proxy_ns * factor);
            group->kind_ns[part->kind] += part_weight_ns(part) / count;
        }
    }
}

/* A sample's cost alone can put an instance among the slowest, and then the code that is costliest
 * to sample shows only in slow ones. So count only as many samples as the extra time could have
 * paid for. */
static void discount_samples(const struct why_group *slow, double typical_ns)
{
    for (guint i = 0; i < slow->instances->len; i++) {
        struct why_instance *instance = group_instance(slow, i);
        struct cpu_count count = count_cpu(instance);
        double paid = floor((count.room_ns - typical_ns) / WHY_SAMPLE_COST_NS);
        instance->unbiased_share = CLAMP(paid / (double)MAX(count.samples, 1), 0, 1);
    }
}

void account_for_time(struct why_context *analysis)
{
    account_group(&analysis->finding->slow, &analysis->slow_cpu);
    account_group(&analysis->finding->typical, &analysis->typical_cpu);
    discount_samples(&analysis->finding->slow, typical_room_ns(analysis));
}

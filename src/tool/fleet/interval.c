#include "tool/fleet/interval.h"

#include "common/format/percentile.h"
#include "tool/util/each.h"

const uint64_t COARSE_BOUNDS_NS[COARSE_BUCKETS] = {
    10000,     25000,      50000,      100000,     250000,      500000,     1000000,
    2500000,   5000000,    10000000,   25000000,   50000000,    100000000,  250000000,
    500000000, 1000000000, 2500000000, 5000000000, 10000000000, UINT64_MAX,
};

static void zone_sum_free(void *zone)
{
    g_free(((struct zone_sum *)zone)->durations);
    g_free(zone);
}

struct interval *interval_new(const struct process *process, GTree *labels, uint64_t start_unix_ns,
                              uint64_t end_unix_ns)
{
    struct interval interval = {
        .process_id = process->id,
        .pid = process->pid,
        .rate_hz = process->rate_hz,
        .labels = g_tree_ref(labels),
        .start_unix_ns = start_unix_ns,
        .end_unix_ns = end_unix_ns,
        .stacks = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free),
        .zones = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, zone_sum_free),
    };
    return g_memdup2(&interval, sizeof interval);
}

void interval_free(struct interval *interval)
{
    g_tree_unref(interval->labels);
    g_hash_table_destroy(interval->stacks);
    g_hash_table_destroy(interval->zones);
    g_free(interval);
}

struct stack_sum *interval_stack(struct interval *interval, uint64_t id)
{
    struct stack_sum *sum = g_hash_table_lookup(interval->stacks, &id);
    if (!sum) {
        sum = g_memdup2(&(struct stack_sum){.id = id}, sizeof *sum);
        g_hash_table_insert(interval->stacks, &sum->id, sum);
    }
    return sum;
}

struct zone_sum *interval_zone(struct interval *interval, const char *name)
{
    struct zone_sum *sum = g_hash_table_lookup(interval->zones, name);
    if (!sum)
        g_hash_table_insert(interval->zones, g_strdup(name), sum = g_new0(struct zone_sum, 1));
    return sum;
}

static struct durations *durations_of(struct zone_sum *zone)
{
    return zone->durations = zone->durations ?: g_new0(struct durations, 1);
}

void zone_sum_add_calls(struct zone_sum *zone, uint64_t duration_ns, uint64_t calls)
{
    struct durations *durations = durations_of(zone);
    size_t coarse = 0;
    while (duration_ns > COARSE_BOUNDS_NS[coarse])
        coarse++;
    durations->coarse[coarse] += calls;
    durations->fine[MIN(bucket_of(duration_ns, FINE_STEP_BITS), FINE_BUCKETS - 1)] += calls;
    durations->sum_ns += duration_ns * calls;
}

void zone_sum_add_instance(struct zone_sum *zone, const struct slow_instance *instance)
{
    struct slow_instance *slowest = durations_of(zone)->slowest;
    for (int at = KEPT_SLOWEST - 1; at >= 0 && instance->duration_ns > slowest[at].duration_ns;
         at--) {
        if (at < KEPT_SLOWEST - 1)
            slowest[at + 1] = slowest[at];
        slowest[at] = *instance;
    }
    zone->max_ns = MAX(zone->max_ns, instance->duration_ns);
}

static void zone_sum_add(struct zone_sum *zone, const struct zone_sum *later)
{
    zone->calls += later->calls;
    zone->total_ns += later->total_ns;
    zone->max_ns = MAX(zone->max_ns, later->max_ns);
    if (!later->durations)
        return;
    struct durations *durations = durations_of(zone);
    durations->sum_ns += later->durations->sum_ns;
    for (size_t i = 0; i < FINE_BUCKETS; i++)
        durations->fine[i] += later->durations->fine[i];
    for (size_t i = 0; i < COARSE_BUCKETS; i++)
        durations->coarse[i] += later->durations->coarse[i];
    for (size_t i = 0; i < KEPT_SLOWEST; i++)
        zone_sum_add_instance(zone, &later->durations->slowest[i]);
}

void interval_add(struct interval *interval, const struct interval *later)
{
    interval->end_unix_ns = MAX(interval->end_unix_ns, later->end_unix_ns);
    interval->rate_hz = MAX(interval->rate_hz, later->rate_hz);
    interval->cpu_ns += later->cpu_ns;
    for (enum loss_cause cause = 0; cause < LOSS_CAUSE_COUNT; cause++)
        interval->loss[cause] += later->loss[cause];
    TABLE_EACH(entry, later->stacks) {
        const struct stack_sum *stack = entry.value;
        struct stack_sum *sum = interval_stack(interval, stack->id);
        sum->samples += stack->samples;
        sum->weight_ns += stack->weight_ns;
    }
    TABLE_EACH(entry, later->zones)
        zone_sum_add(interval_zone(interval, entry.key), entry.value);
}

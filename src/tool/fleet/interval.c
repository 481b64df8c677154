/* Sums a recording's samples, zones and losses into intervals, one process at a time. */
#include "tool/fleet/interval.h"

#include <inttypes.h>

#include "common/format/percentile.h"
#include "tool/analysis/loss_text.h"
#include "tool/fleet/figures.h"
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

/* Turns a recording into intervals. */

/* Where the latest zone of a name went. */
struct zone_memo {
    const struct interval *interval;
    struct zone_sum *sum;
    bool has_histogram;
};

struct reading {
    struct recording *recording;
    const struct summing *summing;
    GArray *stack_ids;      /* by stack index */
    GHashTable *histograms; /* the zones whose durations come from their totals */

    struct zone_memo *memos; /* by name index */
};

/* FNV-1a, and an end mark so that texts cannot run into each other. */
uint64_t text_id(uint64_t seed, const char *text)
{
    uint64_t hash = seed ^ UINT64_C(0xcbf29ce484222325);
    do
        hash = (hash ^ (unsigned char)*text) * UINT64_C(0x100000001b3);
    while (*text++);
    return hash ^ hash >> 29;
}

static uint64_t callee_id(uint64_t id, const struct function *function)
{
    if (function->kind == FUNCTION_ZONE)
        return id;
    return text_id(text_id(id, function->name), function->module ? function->module->name : "");
}

static uint64_t stack_id(struct reading *reading, const struct stack *stack)
{
    if (!stack)
        return 0;
    if (stack_is_passing(stack))
        return callee_id(stack_id(reading, stack->caller), stack->frame->function);
    GArray *ids = reading->stack_ids;
    while (ids->len <= stack->index) {
        const struct stack *next = reading->recording->stacks->pdata[ids->len];
        uint64_t id = next->caller ? g_array_index(ids, uint64_t, next->caller->index) : 0;
        id = callee_id(id, next->frame->function);
        g_array_append_val(ids, id);
    }
    return g_array_index(ids, uint64_t, stack->index);
}

static void add_sample(void *state, const struct sample_event *sample)
{
    struct reading *reading = state;
    const struct summing *summing = reading->summing;
    struct interval *interval =
        sample->state == SAMPLE_CPU
            ? summing->interval_at(summing->state, sample->thread->process, sample->time_ns)
            : NULL;
    if (!interval)
        return;
    struct stack_sum *sum = interval_stack(interval, stack_id(reading, sample->stack));
    if (sum->samples++ == 0 && summing->stack)
        summing->stack(summing->state, interval, sum->id, sample->stack);
    sum->weight_ns += sample->weight_ns;
}

static void *zone_key(const struct process *process, const struct site *site)
{
    return GSIZE_TO_POINTER((uint64_t)process->index << 32 | site->name_index);
}

static void add_zone(void *state, const struct zone_event *zone)
{
    struct reading *reading = state;
    const struct process *process = zone->thread->process;
    struct interval *interval =
        zone->is_open ? NULL
                      : reading->summing->interval_at(reading->summing->state, process,
                                                      zone->start_ns + zone->duration_ns);
    if (!interval)
        return;
    struct zone_memo *memo = &reading->memos[zone->site->name_index];
    if (memo->interval != interval)
        *memo = (struct zone_memo){
            interval, interval_zone(interval, zone->site->name),
            g_hash_table_contains(reading->histograms, zone_key(process, zone->site))};
    uint64_t duration_ns = MAX(zone->duration_ns, 0);
    if (zone_sum_wants_instance(memo->sum, duration_ns)) {
        struct slow_instance instance = {reading->recording->start_unix_ns + zone->start_ns,
                                         duration_ns, zone->context, ""};
        g_strlcpy(instance.thread, zone->thread->name, sizeof instance.thread);
        zone_sum_add_instance(memo->sum, &instance);
    }
    if (!memo->has_histogram)
        zone_sum_add_calls(memo->sum, duration_ns, 1);
}

static void add_level(void *state, const struct counter_event *counter)
{
    const struct summing *summing = ((struct reading *)state)->summing;
    summing->level(summing->state, counter);
}

bool sum_events(struct recording *recording, const struct summing *summing, GError **error)
{
    g_autoptr(GArray) stack_ids = g_array_new(false, false, sizeof(uint64_t));
    g_autoptr(GHashTable) histograms = g_hash_table_new(NULL, NULL);
    g_autofree struct zone_memo *memos = g_new0(struct zone_memo, recording->sites->len);
    for (guint i = 0; i < recording->totals->len; i++) {
        const struct site_total *total = recording->totals->pdata[i];
        if (total->bucket_count > 0)
            g_hash_table_add(histograms, zone_key(total->process, total->site));
    }
    struct reading reading = {recording, summing, stack_ids, histograms, memos};
    struct visitor visitor = {.state = &reading,
                              .zone = add_zone,
                              .sample = add_sample,
                              .counter = summing->level ? add_level : NULL,
                              .shows_usage = true,
                              .takes_passing_stacks = true};
    return recording_read(recording, &FILTER_ALL, &visitor, error);
}

/* Several sites can have one name, and each has running totals of its own. */
static uint64_t site_gain(GHashTable *baseline, const struct site *site, char figure,
                          uint64_t number, uint64_t value)
{
    uint64_t id =
        text_id(text_id(text_id(site->line + ((uint64_t)site->kind << 32), site->name), site->file),
                site->category->name);
    char name[48];
    g_snprintf(name, sizeof name, "%c%" PRIx64 ".%" PRIx64, figure, text_id(id, site->subcategory),
               number);
    return figures_raise(baseline, name, value);
}

static void add_total(struct interval *interval, GHashTable *baseline,
                      const struct site_total *total)
{
    struct zone_sum *zone = interval_zone(interval, total->site->name);
    uint64_t calls = site_gain(baseline, total->site, 'c', 0, total->calls);
    if (calls == 0)
        return;
    uint64_t total_ns = site_gain(baseline, total->site, 't', 0, total->total_ns);
    zone->calls += calls;
    zone->total_ns += total_ns;
    /* A maximum also moves a little as the length of a tick becomes better known. */
    bool is_new_max =
        site_gain(baseline, total->site, 'm', 0, total->max_ns) > total->max_ns / 1000;
    zone->max_ns = MAX(zone->max_ns, is_new_max ? total->max_ns : total_ns / calls);
    for (uint32_t i = 0; i < total->bucket_count; i++) {
        const struct total_bucket *bucket = &total->buckets[i];
        zone_sum_add_calls(zone, bucket->duration_ns,
                           site_gain(baseline, total->site, 'h', bucket->number, bucket->calls));
    }
}

void sum_totals(const struct recording *recording, const struct summing *summing,
                GHashTable *const *baselines)
{
    guint count = recording->processes->len;
    g_autofree struct interval **intervals = g_new(struct interval *, count);
    g_autofree uint64_t *lost = g_new0(uint64_t, (size_t)count * LOSS_CAUSE_COUNT);
    for (guint i = 0; i < recording->losses->len; i++) {
        const struct loss *loss = recording->losses->pdata[i];
        lost[loss->process->index * LOSS_CAUSE_COUNT + loss->cause] += loss->records;
    }
    for (guint i = 0; i < count; i++) {
        const struct process *process = recording->processes->pdata[i];
        intervals[i] = summing->interval_at(summing->state, process, process->end_ns);
        intervals[i]->cpu_ns += figures_raise(baselines[i], "cpu", process->cpu_ns);
        for (enum loss_cause cause = 0; cause < LOSS_CAUSE_COUNT; cause++)
            intervals[i]->loss[cause] += figures_raise(baselines[i], loss_cause_name(cause),
                                                       lost[i * LOSS_CAUSE_COUNT + cause]);
    }
    for (guint i = 0; i < recording->totals->len; i++) {
        const struct site_total *total = recording->totals->pdata[i];
        if (total->site->kind != SITE_MARKER)
            add_total(intervals[total->process->index], baselines[total->process->index], total);
    }
}

void baseline_forget_consumer(GHashTable *baseline)
{
    g_hash_table_remove(baseline, loss_cause_name(LOSS_READER_BEHIND));
}

#include "tool/analysis/diff_side.h"

#include "common/format/requests.h"
#include "common/settings/settings.h"
#include "tool/analysis/diff_endings.h"
#include "tool/analysis/frames.h"
#include "tool/analysis/loss_text.h"
#include "tool/analysis/machine_load.h"
#include "tool/analysis/rankings.h"
#include "tool/util/each.h"
#include "tool/util/text.h"

#include <math.h>

enum {
    MIN_CALLS_FOR_SPREAD = 3,
    MIN_READINGS = 5,
    PLACE_CALLERS = 1,
    SURE_SAMPLES = 20, /* a run that is due this many gets some */
};

static const double SLOWEST_TICK_NS = 10e6;
static const double CONTENTION_STEP_NS = 0.8e6; /* fitted to runs of scripts/diff-trials */
static const double HEAVY_LOSS_SHARE = 0.1;

/* The recording that is being added. */
struct run {
    struct diff_side *side;
    const char *name;
    const struct summary *summary;
    const struct process *command; /* the first process in the scope */
    struct settings *settings;     /* its last */

    int64_t from_ns;
    int64_t samples_from_ns;
    int64_t to_ns;
    double kernel_ns;  /* 0 if there is no count for the scope */
    double sampled_ns; /* in focus or not, so that it compares with that */
    double period_ns;  /* of sampling */

    struct machine_load *load;

    int64_t requests_from_ns; /* from here on the recording has both events and samples */
    uint64_t requests;

    unsigned readings;
    uint64_t read_bytes;

    /* They differ if the samples reach back less far than the counts of whole processes. */
    double count_scale;
    double sample_scale;
};

char *diff_basis_name(const struct diff_question *question)
{
    static const char *const NAMES[] = {"run", "second", "second of CPU time", "call of "};
    return g_strconcat(NAMES[question->basis],
                       question->basis == DIFF_PER_CALL ? question->zone : NULL, NULL);
}

static void row_free(void *pointer)
{
    struct side_row *row = pointer;
    g_clear_pointer(&row->users, g_hash_table_unref);
    g_free(row);
}

struct diff_side *diff_side_new(const struct diff_question *question)
{
    struct diff_side *side = g_new(struct diff_side, 1);
    *side = (struct diff_side){.question = question,
                               .names = g_ptr_array_new(),
                               .endings = endings_new(),
                               .obstacles = caveats_new(),
                               .least_coverage = 1,
                               .texts = g_string_chunk_new(4096)};
    for (int table = 0; table < SIDE_TABLE_COUNT; table++)
        side->tables[table] = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, row_free);
    return side;
}

void diff_side_release(struct diff_side *side)
{
    g_clear_pointer(&side->summary, summary_free);
}

void diff_side_free(struct diff_side *side)
{
    diff_side_release(side);
    for (int table = 0; table < SIDE_TABLE_COUNT; table++)
        g_hash_table_destroy(side->tables[table]);
    g_ptr_array_unref(side->names);
    endings_free(side->endings);
    g_array_unref(side->obstacles);
    g_string_chunk_free(side->texts);
    g_free(side);
}

static void figure_add(const struct run *run, enum side_figure figure, double value)
{
    series_add(&run->side->figures[figure], (struct measure){.value = value});
}

/* Functions are matched by name alone, because the two programs may be called differently. */
static struct side_row *row_by_key(const struct run *run, enum side_table table, const char *key,
                                   const char *name, const char *detail)
{
    struct diff_side *side = run->side;
    struct side_row *row = g_hash_table_lookup(side->tables[table], key);
    if (row)
        return row;
    row = g_new0(struct side_row, 1);
    row->name = g_string_chunk_insert_const(side->texts, name);
    row->detail = detail ? g_string_chunk_insert_const(side->texts, detail) : NULL;
    g_hash_table_insert(side->tables[table], g_string_chunk_insert_const(side->texts, key), row);
    return row;
}

static struct side_row *row_of(const struct run *run, enum side_table table, const char *name,
                               const char *detail)
{
    g_autofree char *key = g_strconcat(name, detail ? "\n" : NULL, detail, NULL);
    return row_by_key(run, table, key, name, detail);
}

static struct side_row *row_of_function(const struct run *run, const struct function *function)
{
    g_autofree char *key = function_namesake_key(function);
    return row_by_key(run, SIDE_FUNCTIONS, key, function->name,
                      function->module ? function->module->name : NULL);
}

static void rows_commit(const struct run *run, enum side_table table, double first_scale,
                        double second_scale)
{
    TABLE_EACH(entry, run->side->tables[table]) {
        struct side_row *row = entry.value;
        series_add(&row->of[0], measure_scale(row->pending[0], first_scale));
        series_add(&row->of[1], measure_scale(row->pending[1], second_scale));
        row->pending[0] = row->pending[1] = (struct measure){0};
    }
}

/* How much time gets no place depends on the recorder's luck. */
static bool is_placeholder(const struct function *function)
{
    return function->kind != FUNCTION_NATIVE || g_str_equal(function->name, "[kernel]");
}

/* The user's nearest function and its caller. Lines are left out, as they move between builds. */
static struct side_row *row_of_place(const struct run *run, enum side_table table,
                                     const struct stack *stack, const char *detail)
{
    stack = stack_user_frame(stack);
    g_autoptr(GString) place = g_string_new(stack ? stack->frame->function->name : "[unknown]");
    for (int callers = 0; stack && callers < PLACE_CALLERS;) {
        bool is_wrapper = frame_only_waits(stack->frame);
        stack = stack_user_caller(stack);
        if (stack)
            g_string_append_printf(place, " < %s", stack->frame->function->name);
        callers += !is_wrapper;
    }
    return row_of(run, table, place->str, detail);
}

/* What the run itself shows of its clients and its memory. */

static void note_sample(void *state, const struct sample_event *sample)
{
    struct run *run = state;
    machine_load_add_sample(run->load, sample);
    run->side->serves |= sample->state == SAMPLE_WAIT &&
                         sample->thread->process->pid == run->command->pid && sample->call &&
                         g_str_has_prefix(sample->call, "accept");
}

static void note_marker(void *state, const struct marker_event *marker)
{
    struct run *run = state;
    machine_load_add_marker(run->load, marker);
    if (!g_str_equal(marker->name, REQUEST_NAME))
        return;
    run->side->serves |= marker->thread->process->pid == run->command->pid;
    run->requests += marker->phase == MARKER_INTERVAL &&
                     marker->start_ns >= run->requests_from_ns &&
                     scope_has_thread(&run->summary->scope, marker->thread);
}

static void note_reading(void *state, const struct usage_event *reading)
{
    struct run *run = state;
    if (reading->thread || !scope_has_process(&run->summary->scope, reading->process))
        return;
    run->readings++;
    run->read_bytes = MAX(run->read_bytes, reading->of[USAGE_RESIDENT_BYTES]);
}

/* Of all threads, since one that a filter leaves out can hold up the rest. */
static bool events_read(struct run *run, struct recording *recording, GError **error)
{
    struct filter filter = run->summary->scope.filter;
    filter.threads = NULL;
    struct visitor visitor = {run,
                              .sample = note_sample,
                              .marker = note_marker,
                              .usage = note_reading,
                              .shows_usage = true,
                              .shows_evidence = true,
                              .sight = SIGHT_RECORDED};
    if (!recording_read(recording, &filter, &visitor, error))
        return false;
    machine_load_finish(run->load, run->summary->processes);
    return true;
}

/* The span and the divisors. */

static void span_find(struct run *run)
{
    const struct summary *summary = run->summary;
    int64_t from_ns = INT64_MAX;
    int64_t samples_from_ns = INT64_MAX;
    int64_t events_from_ns = INT64_MIN;
    int64_t to_ns = INT64_MIN;
    for (guint i = 0; i < summary->processes->len; i++) {
        const struct process *process = summary->processes->pdata[i];
        from_ns = MIN(from_ns, process->start_ns);
        samples_from_ns = MIN(samples_from_ns, process->samples_from_ns);
        if (process->events_from_ns > process->start_ns)
            events_from_ns = MAX(events_from_ns, process->events_from_ns);
        to_ns = MAX(to_ns, process->end_ns);
    }
    const struct filter *filter = &summary->scope.filter;
    run->to_ns = MIN(to_ns, filter->to_ns);
    run->samples_from_ns = MIN(MAX(samples_from_ns, filter->from_ns), run->to_ns);
    run->from_ns = scope_has_window(&summary->scope) ? run->samples_from_ns : from_ns;
    run->requests_from_ns = MAX(events_from_ns, run->samples_from_ns);
    run->side->was_cut |= filter->to_ns < to_ns;
}

static bool has_whole_history(const struct run *run)
{
    return run->samples_from_ns <= run->from_ns;
}

static double calls_of(const struct summary *summary, const char *name)
{
    double calls = 0;
    for (guint i = 0; i < summary->zones->len; i++) {
        const struct zone_stats *zone = &g_array_index(summary->zones, struct zone_stats, i);
        if (g_str_equal(zone->name, name))
            return (double)zone->calls;
        if (g_ascii_strcasecmp(zone->name, name) == 0)
            calls += (double)zone->calls;
    }
    return calls;
}

static bool is_per_request(const struct run *run)
{
    const struct diff_question *question = run->side->question;
    return question->basis == DIFF_PER_CALL &&
           g_ascii_strcasecmp(question->zone, REQUEST_NAME) == 0;
}

static bool records_every_request(const struct run *run)
{
    struct rule_values rule =
        settings_for_site(run->settings, REQUEST_NAME, REQUEST_TYPE, "Requests");
    return rule.threshold_ns == 0 && rule.throttle_hz == 0 &&
           g_str_equal(run->settings->marker_threads, "*");
}

/* In the span of the samples. Where the events reach back less far, their rate is carried over. */
static double requests_of(const struct run *run)
{
    return (double)run->requests * (double)(run->to_ns - run->samples_from_ns) /
           (double)MAX(run->to_ns - run->requests_from_ns, 1);
}

static bool scales_find(struct run *run, GError **error)
{
    const struct diff_question *question = run->side->question;
    if (is_per_request(run) && !records_every_request(run))
        return fail(error,
                    "%s does not have every " REQUEST_NAME " to divide by; record it with no "
                    "threshold, throttle or marker_threads=",
                    run->name);
    double seconds = (double)(run->to_ns - run->from_ns) / 1e9;
    double sampled_seconds = (double)(run->to_ns - run->samples_from_ns) / 1e9;
    double sampled_ns = run->sampled_ns;
    double covered = has_whole_history(run) || run->kernel_ns <= sampled_ns || sampled_ns == 0
                         ? 1
                         : sampled_ns / run->kernel_ns;
    double calls = question->basis == DIFF_PER_CALL ? calls_of(run->summary, question->zone) : 0;
    if (is_per_request(run))
        calls = requests_of(run) / covered;
    double of_counts = (double[]){1, seconds, sampled_ns / covered / 1e9, calls}[question->basis];
    double of_samples =
        (double[]){1, sampled_seconds, sampled_ns / 1e9, calls * covered}[question->basis];
    if (of_counts <= 0 || of_samples <= 0) {
        g_autofree char *basis = diff_basis_name(question);
        return fail(error,
                    "%s has no %s to divide by; --per takes run, second, cpu%s or a zone of both",
                    run->name, basis, run->requests > 0 ? ", " REQUEST_NAME : "");
    }
    run->count_scale = 1 / of_counts;
    run->sample_scale = run->side->sample_scale = 1 / of_samples;
    figure_add(run, SIDE_DIVISOR, of_counts);
    figure_add(run, SIDE_SECONDS, sampled_seconds);
    return true;
}

/* CPU time. */

static double sample_weight_ns(const struct run *run)
{
    const struct summary *summary = run->summary;
    return summary->cpu->total > 0 ? summary->squared_weights / (double)summary->cpu->total
                                   : run->period_ns;
}

/* Samples come like a Poisson process at worst. */
static struct measure sampled(const struct run *run, uint64_t time_ns)
{
    return (struct measure){(double)time_ns, (double)time_ns * sample_weight_ns(run), 0, 0};
}

/* The same work takes more or less CPU time among other programs, which leave the caches cold. This
 * takes that for a random walk, whose steps grow with the share of time spent waiting for a CPU. */
static double contention_variance(const struct run *run)
{
    double cpu_ns = run->kernel_ns > 0 ? run->kernel_ns : run->sampled_ns;
    double share = run->load->denied_ns / MAX(run->load->denied_ns + cpu_ns, 1);
    return share * share * cpu_ns * CONTENTION_STEP_NS;
}

/* The count covers a process's whole life, as the totals of zones do and its samples may not. One
 * that did not exit stored it up to a second before its end. */
static bool kernel_count_applies(const struct run *run)
{
    const struct summary *summary = run->summary;
    enum diff_basis basis = run->side->question->basis;
    if (run->kernel_ns == 0 || basis == DIFF_PER_CPU_SECOND ||
        (basis != DIFF_PER_CALL && !has_whole_history(run)))
        return false;
    bool is_final = true;
    for (guint i = 0; i < summary->processes->len; i++) {
        enum process_fate fate = ((const struct process *)summary->processes->pdata[i])->fate;
        is_final &= fate == FATE_EXITED || fate == FATE_EXECED;
    }
    return is_final || run->kernel_ns + SLOWEST_TICK_NS >= run->sampled_ns;
}

static void cpu_add(const struct run *run)
{
    struct diff_side *side = run->side;
    struct measure samples =
        measure_scale(sampled(run, summary_sampled_cpu(run->summary)), run->sample_scale);
    struct measure focused =
        measure_scale(sampled(run, run->summary->cpu->total), run->sample_scale);
    bool is_exact = kernel_count_applies(run);
    struct measure cpu = measure_scale(
        (struct measure){run->kernel_ns, contention_variance(run), 0, 0}, run->count_scale);
    /* Some kernels charge stolen time to whoever was running. */
    double stolen = MIN(run->load->stolen_ns / (double)MAX(run->to_ns - run->from_ns, 1), 1);
    cpu.delay_most = cpu.value * stolen;
    samples.delay_most = samples.value * stolen;
    focused.delay_most = focused.value * stolen;
    series_add(&side->figures[SIDE_CPU_NS], is_exact ? cpu : samples);
    series_add(&side->figures[SIDE_SAMPLED_NS], focused);
    figure_add(run, SIDE_SAMPLE_WEIGHT_NS, sample_weight_ns(run) * run->sample_scale);
    side->is_cpu_sampled |= !is_exact || side->has_focus;
}

static void users_add(const struct run *run)
{
    g_autoptr(GArray) sums =
        profile_sum_attributions(run->summary->cpu, BY_LEAF_FUNCTION | BY_USER_FUNCTION);
    for (guint i = 0; i < sums->len; i++) {
        const struct attribution_sum *sum = &g_array_index(sums, struct attribution_sum, i);
        const struct function *leaf = sum->key.leaf.function;
        if (leaf == sum->key.user.function)
            continue;
        struct side_row *row = row_of_function(run, leaf);
        row->users = row->users ?: g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
        char *name = g_string_chunk_insert_const(run->side->texts, sum->key.user.function->name);
        double *time_ns = g_hash_table_lookup(row->users, name);
        if (!time_ns)
            g_hash_table_insert(row->users, name, time_ns = g_new0(double, 1));
        *time_ns += (double)sum->weight * run->sample_scale;
    }
}

static void functions_add(const struct run *run)
{
    const struct call_tree *tree = run->summary->cpu_tree;
    g_autoptr(GArray) weights = functions_weigh_by_name(tree);
    for (guint i = 0; i < weights->len; i++) {
        const struct function_weight *weight = &g_array_index(weights, struct function_weight, i);
        const struct function *function = weight->function;
        struct side_row *row = row_of_function(run, function);
        row->is_unnamed = !function->is_named;
        row->is_placeholder = is_placeholder(function);
        measure_add(&row->pending[0], sampled(run, weight->self));
        measure_add(&row->pending[1], sampled(run, weight->total));
    }
    functions_drop_links(weights, tree);
    for (guint i = 0; i < weights->len; i++) {
        const struct function *function =
            g_array_index(weights, struct function_weight, i).function;
        row_of_function(run, function)->does_work = true;
    }
    users_add(run);
    rows_commit(run, SIDE_FUNCTIONS, run->sample_scale, run->sample_scale);
}

/* Zones. */

static double mean_square(const struct zone_stats *zone, double mean_ns)
{
    if (zone->recorded_ns.count >= zone->calls)
        return zone->recorded_squares / (double)zone->recorded_ns.count;
    if (zone->histogram_calls < zone->calls)
        return mean_ns * (double)zone->max_ns; /* the most that it can be */
    double squares = 0;
    for (guint i = 0; i < zone->buckets->len; i++) {
        const struct total_bucket *bucket = &g_array_index(zone->buckets, struct total_bucket, i);
        squares +=
            (double)bucket->calls * (double)bucket->duration_ns * (double)bucket->duration_ns;
    }
    return squares / (double)zone->histogram_calls;
}

static struct measure mean_of(const struct run *run, const struct zone_stats *zone)
{
    double calls = (double)zone->calls;
    double mean_ns = (double)zone->total_ns / calls;
    double variance = calls < MIN_CALLS_FOR_SPREAD
                          ? NAN
                          : MAX(mean_square(zone, mean_ns) - mean_ns * mean_ns, 0) / (calls - 1);
    double delay_ns = (run->load->runnable_ns + run->load->stolen_ns) / calls;
    return (struct measure){mean_ns, variance, 0, MIN(delay_ns, mean_ns)};
}

static void zones_measure(const struct run *run)
{
    const GArray *zones = run->summary->zones;
    for (guint i = 0; i < zones->len; i++) {
        struct zone_stats *zone = &g_array_index(zones, struct zone_stats, i);
        if (zone->calls == 0)
            continue;
        struct side_row *row = row_of(run, SIDE_ZONES, zone->name, NULL);
        series_add(&row->of[0], (struct measure){.value = (double)zone->calls * run->count_scale});
        series_add(&row->of[1], mean_of(run, zone));
        uint64_t p99_ns = zone_stats_percentile(zone, 99);
        if (p99_ns > 0)
            series_add(&row->p99_ns, (struct measure){.value = (double)p99_ns});
    }
}

/* Elapsed time and waits. */

/* At most, all denied time delayed the end, and so did any time that was not recorded. At least,
 * a thread delayed it while it was runnable and no other could have run. */
static void elapsed_add(const struct run *run)
{
    double elapsed_ns = (double)(run->to_ns - run->samples_from_ns);
    double seen_ns = 0;
    double active_ns = 0;
    const struct thread_wall *most_delayed = &(struct thread_wall){0};
    double busiest_ns = 0;
    const GArray *threads = run->summary->recorded_wall->threads;
    for (guint i = 0; i < threads->len; i++) {
        const struct thread_wall *row = &g_array_index(threads, struct thread_wall, i);
        seen_ns += (double)row->total_ns;
        active_ns += (double)(row->running_ns + row->runnable_ns);
        busiest_ns = MAX(busiest_ns, (double)row->running_ns);
        most_delayed = row->runnable_ns > most_delayed->runnable_ns ? row : most_delayed;
    }
    double others_ns = active_ns - (double)(most_delayed->running_ns + most_delayed->runnable_ns);
    double least_ns = (double)most_delayed->runnable_ns - others_ns;
    double most_ns = run->load->denied_ns + run->load->stolen_ns + MAX(elapsed_ns - seen_ns, 0);
    most_ns = MIN(most_ns, MAX(elapsed_ns - busiest_ns, 0) + run->load->stolen_ns);
    struct measure elapsed = {elapsed_ns, contention_variance(run), CLAMP(least_ns, 0, most_ns),
                              most_ns};
    series_add(&run->side->figures[SIDE_ELAPSED_NS], measure_scale(elapsed, run->sample_scale));
}

/* A wait may be for another thread, and so last as much longer as that one was kept from a CPU. */
static void wait_delays_add(const struct run *run, GHashTable *rows_by_wait)
{
    TABLE_EACH(entry, run->summary->wall->stays) {
        const struct stay *stay = entry.key;
        struct side_row *row = g_hash_table_lookup(rows_by_wait, stay->wait);
        double others_ns =
            run->load->runnable_ns - run->load->thread_runnable_ns[stay->thread->index];
        row->pending[0].delay_most += MIN(others_ns + run->load->stolen_ns, (double)stay->total_ns);
    }
}

/* Without a sample off the CPU, a run that left the CPU has no record of that. */
static bool waits_were_recorded(const struct run *run)
{
    double off_cpu_ns =
        (double)(run->to_ns - run->samples_from_ns) - MAX(run->kernel_ns, run->sampled_ns);
    return run->summary->recorded_wall->waits->len > 0 || off_cpu_ns < 2 * SLOWEST_TICK_NS;
}

static void waits_add(const struct run *run)
{
    const GPtrArray *waits = run->summary->wall->waits;
    if (run->summary->recorded_wall->waits->len == 0 &&
        (run->settings->wall == CHOICE_OFF || run->command->rate_hz == 0)) {
        run->side->without_waits = run->side->without_waits ?: run->name;
        return;
    }
    if (!waits_were_recorded(run))
        return;
    g_autoptr(GHashTable) rows_by_wait = g_hash_table_new(NULL, NULL);
    double unplaced_ns = 0;
    for (guint i = 0; i < waits->len; i++) {
        const struct wait_total *wait = waits->pdata[i];
        if (wait->state != SAMPLE_WAIT)
            continue;
        struct side_row *row =
            row_of_place(run, SIDE_WAITS, wait->stack, wait_kind_name(wait->kind));
        double total_ns = (double)wait->total_ns;
        double weight_ns = MIN(total_ns / (double)wait->samples, run->period_ns);
        measure_add(&row->pending[0], (struct measure){total_ns, total_ns * weight_ns, 0, 0});
        row->pending[1].value += (double)wait->idle_ns;
        row->is_placeholder = is_placeholder(stack_user_frame(wait->stack)->frame->function);
        unplaced_ns += row->is_placeholder ? total_ns : 0;
        g_hash_table_insert(rows_by_wait, (void *)wait, row);
    }
    wait_delays_add(run, rows_by_wait);
    rows_commit(run, SIDE_WAITS, run->sample_scale, run->sample_scale);
    figure_add(run, SIDE_UNPLACED_NS, unplaced_ns * run->sample_scale);
    figure_add(run, SIDE_RUNNABLE_NS,
               (run->load->runnable_ns + run->load->stolen_ns) * run->sample_scale);
    figure_add(run, SIDE_DENIED_NS,
               (run->load->denied_ns + run->load->stolen_ns) * run->sample_scale);
}

/* Memory. */

static void peaks_add(const struct run *run)
{
    const struct summary *summary = run->summary;
    g_autoptr(GHashTable) peaks = g_hash_table_new(NULL, NULL); /* by row */
    uint64_t peak_bytes = 0;
    uint64_t region_bytes = 0;
    for (guint i = 0; i < summary->processes->len; i++) {
        const struct process *process = summary->processes->pdata[i];
        region_bytes = MAX(region_bytes, process->region_bytes);
        if (process->peak_resident_bytes == 0 || scope_has_window(&summary->scope))
            continue;
        peak_bytes = MAX(peak_bytes, process->peak_resident_bytes);
        struct side_row *row = row_of(run, SIDE_PROGRAMS, process->name, NULL);
        gsize so_far = GPOINTER_TO_SIZE(g_hash_table_lookup(peaks, row));
        g_hash_table_insert(peaks, row,
                            GSIZE_TO_POINTER(MAX(so_far, process->peak_resident_bytes)));
    }
    TABLE_EACH(entry, peaks)
        series_add(&((struct side_row *)entry.key)->of[0],
                   (struct measure){.value = (double)GPOINTER_TO_SIZE(entry.value)});
    figure_add(run, SIDE_REGION_BYTES, (double)region_bytes);
    if (peak_bytes > 0)
        figure_add(run, SIDE_PEAK_BYTES, (double)MAX(peak_bytes, run->read_bytes));
    if (run->read_bytes > 0)
        figure_add(run, SIDE_READ_BYTES, (double)run->read_bytes);
    run->side->has_few_readings |= run->readings < MIN_READINGS;
}

static struct measure measure_of_heap(const struct heap_amount *amount)
{
    return (struct measure){(double)amount->bytes, (double)amount->variance * 1024 * 1024, 0, 0};
}

static void heap_peak_add(const struct run *run)
{
    const GPtrArray *groups = run->summary->heap->groups;
    struct measure highest = {0};
    for (guint i = 0; i < groups->len; i++) {
        const struct heap_group *group = groups->pdata[i];
        if (!group->has_peak && !group->pool)
            return;
        double deviation = (double)heap_peak_margin(&group->peak, &group->allocated) / 2;
        if (group->is_main && (double)group->peak.bytes > highest.value)
            highest = (struct measure){(double)group->peak.bytes, deviation * deviation, 0, 0};
    }
    series_add(&run->side->figures[SIDE_HEAP_PEAK_BYTES], highest);
}

static void heap_add(const struct run *run)
{
    const GArray *uses = run->summary->heap->uses;
    if (uses->len == 0 && !run->settings->heap) {
        run->side->without_heap = run->side->without_heap ?: run->name;
        return;
    }
    struct measure live = {0};
    struct measure allocated = {0};
    for (guint i = 0; i < uses->len; i++) {
        const struct heap_use *use = &g_array_index(uses, struct heap_use, i);
        struct side_row *row = row_of_place(run, SIDE_HEAP, use->stack, use->allocator);
        measure_add(&row->pending[0], measure_of_heap(&use->live));
        measure_add(&row->pending[1], measure_of_heap(&use->allocated));
        measure_add(&live, measure_of_heap(&use->live));
        measure_add(&allocated, measure_of_heap(&use->allocated));
    }
    rows_commit(run, SIDE_HEAP, 1, run->count_scale);
    heap_peak_add(run);
    series_add(&run->side->figures[SIDE_LIVE_BYTES], live);
    series_add(&run->side->figures[SIDE_ALLOCATED_BYTES],
               measure_scale(allocated, run->count_scale));
}

/* Whether the recording is fit to be compared. */

static double coverage_of(const struct run *run)
{
    double missing_ns = run->kernel_ns - run->sampled_ns;
    bool is_notable = missing_ns > SURE_SAMPLES * MAX(run->period_ns, SLOWEST_TICK_NS);
    return is_notable && has_whole_history(run) ? 1 - missing_ns / run->kernel_ns : 1;
}

static uint64_t samples_of(const struct run *run)
{
    const struct lens *lens = run->summary->recording->lens;
    return lens ? lens->cpu_samples : run->summary->samples;
}

static void samples_check(const struct run *run)
{
    struct diff_side *side = run->side;
    if (samples_of(run) > 0) {
        side->has_samples = true;
        side->least_coverage = MIN(side->least_coverage, coverage_of(run));
    } else if (run->command->rate_hz == 0 || run->settings->paused || coverage_of(run) < 1) {
        side->without_samples = side->without_samples ?: run->name;
    }
}

/* Lost events leave the totals of zones exact, and samples have a ring of their own. */
static bool loss_skews(const struct run *run, enum loss_cause cause)
{
    if (cause == LOSS_READER_BEHIND)
        return !scope_is_whole_processes(&run->summary->scope) || is_per_request(run) ||
               coverage_of(run) < 1 - HEAVY_LOSS_SHARE;
    return cause == LOSS_NO_SLOT || cause == LOSS_NO_SITE || cause == LOSS_NO_TOTAL ||
           cause == LOSS_PERF_BUFFER;
}

static void loss_check(const struct run *run)
{
    const struct summary *summary = run->summary;
    uint64_t lost[LOSS_CAUSE_COUNT] = {0};
    const struct process *losers[LOSS_CAUSE_COUNT] = {
        0}; /* that of the largest loss, which comes first */
    for (guint i = 0; i < summary->losses->len; i++) {
        const struct loss *loss = summary->losses->pdata[i];
        lost[loss->cause] += loss->records;
        losers[loss->cause] = losers[loss->cause] ?: loss->process;
    }
    uint64_t calls = is_per_request(run) ? run->requests : 0;
    for (guint i = 0; i < summary->zones->len; i++)
        calls += g_array_index(summary->zones, struct zone_stats, i).calls;
    for (int cause = 0; cause < LOSS_CAUSE_COUNT; cause++) {
        uint64_t kept = samples_of(run) + (cause == LOSS_PERF_BUFFER ? 0 : calls);
        if (lost[cause] < SURE_SAMPLES || (double)lost[cause] < HEAVY_LOSS_SHARE * (double)kept ||
            !loss_skews(run, cause))
            continue;
        g_autofree char *text = loss_describe(cause, losers[cause], lost[cause]);
        caveats_add(run->side->obstacles, "heavy_loss", "%s lost %s.", run->name, text);
    }
    if (summary->recording->is_damaged)
        caveats_add(run->side->obstacles, "damaged",
                    "%s is damaged or cut off. Copy or record it again.", run->name);
}

static void figures_add(const struct run *run)
{
    cpu_add(run);
    functions_add(run);
    zones_measure(run);
    samples_check(run);
    loss_check(run);
    if (run->summary->recording->summed_processes > 0)
        return; /* sums have nothing more */
    elapsed_add(run);
    waits_add(run);
    peaks_add(run);
    heap_add(run);
    endings_add(run->side->endings, run->summary->processes);
    run->side->was_cut |= endings_were_stopped(run->side->endings);
}

bool diff_side_add(struct diff_side *side, const char *name, struct recording *recording,
                   const struct scope *scope, GError **error)
{
    unsigned parts = SUMMARY_CPU | SUMMARY_ZONES;
    if (recording->summed_processes == 0)
        parts |= SUMMARY_WALL | SUMMARY_HEAP;
    recording_set_stack_room(recording, STACK_ROOM_SMALL);
    side->recording = recording;
    side->summary = summary_new(recording, scope, parts, error);
    if (!side->summary)
        return false;
    if (side->summary->processes->len == 0)
        return fail(error, "%s has no process to compare", name);

    side->has_focus = recording_has_focus(recording);
    g_autofree struct settings *settings = g_new(struct settings, 1);
    struct run run = {.side = side,
                      .name = g_string_chunk_insert(side->texts, name),
                      .summary = side->summary,
                      .command = side->summary->processes->pdata[0],
                      .settings = settings,
                      .sampled_ns = (double)summary_sampled_cpu(side->summary)};
    /* Settings that do not parse, as those of a later release, leave the defaults. */
    settings_init(settings);
    settings_parse(settings, run.command->settings, (char[SETTINGS_ERROR_BYTES]){0});
    run.period_ns = run.command->rate_hz > 0 ? 1e9 / run.command->rate_hz : SLOWEST_TICK_NS;
    uint64_t kernel_ns;
    if (summary_kernel_cpu(side->summary, &kernel_ns))
        run.kernel_ns = (double)kernel_ns;

    span_find(&run);
    run.load = machine_load_new(recording, run.samples_from_ns, run.to_ns);
    bool is_read = (recording->summed_processes > 0 || events_read(&run, recording, error)) &&
                   scales_find(&run, error);
    if (is_read) {
        g_ptr_array_add(side->names, (char *)run.name);
        figures_add(&run);
    }
    machine_load_free(run.load);
    return is_read;
}

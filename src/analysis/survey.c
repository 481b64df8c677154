/* Reads a recording's events once, and ranks what they add up to. */
#include "analysis/survey.h"

#include "analysis/order.h"

struct gathering {
    struct survey *survey;
    struct thread_cpu *threads; /* by thread index */
};

static void add_sample(void *state, const struct sample_event *sample)
{
    struct gathering *gathering = state;
    struct survey *survey = gathering->survey;
    last_moments_add_sample(survey->last_moments, sample);
    if (survey->parts & SURVEY_WALL)
        wall_add(survey->wall, sample);
    if (sample->state != SAMPLE_CPU)
        return;
    profile_add(survey->cpu, sample->stack, sample->weight_ns);
    uint64_t count = 1 + sample->others;
    survey->samples += count;
    survey->unwound_samples += sample->end == STACK_COMPLETE ? count : 0;
    survey->squared_weights +=
        (double)sample->weight_ns * (double)sample->weight_ns / (double)count;

    struct thread_cpu *thread = &gathering->threads[sample->thread->index];
    thread->samples += count;
    thread->sampled_ns += sample->weight_ns;
}

static void add_zone(void *state, const struct zone_event *zone)
{
    last_moments_add_zone(((struct gathering *)state)->survey->last_moments, zone);
    zones_add(((struct gathering *)state)->survey->zones, zone);
}

static void add_marker(void *state, const struct marker_event *marker)
{
    struct survey *survey = ((struct gathering *)state)->survey;
    if (survey->parts & SURVEY_MARKERS)
        marker_summary_add(&survey->markers, marker);
    if (survey->parts & SURVEY_LOCKS_AND_IO)
        timed_calls_add(survey->timed_calls, marker);
}

static void add_update(void *state, const struct counter_event *update)
{
    marker_summary_add_update(&((struct gathering *)state)->survey->markers, update);
}

static void add_usage(void *state, const struct usage_event *reading)
{
    usage_summary_add(((struct gathering *)state)->survey->usage, reading);
}

static int compare_threads(const void *left, const void *right)
{
    return order_descending(((const struct thread_cpu *)left)->sampled_ns,
                            ((const struct thread_cpu *)right)->sampled_ns);
}

static int compare_losses(const void *left, const void *right)
{
    return order_descending((*(const struct loss *const *)left)->records,
                            (*(const struct loss *const *)right)->records);
}

static GArray *rank_threads(const struct survey *survey, struct thread_cpu *by_index)
{
    GArray *threads = g_array_new(false, false, sizeof(struct thread_cpu));
    for (guint i = 0; i < survey->recording->threads->len; i++) {
        by_index[i].thread = survey->recording->threads->pdata[i];
        if (scope_has_thread(&survey->scope, by_index[i].thread))
            g_array_append_val(threads, by_index[i]);
    }
    g_array_sort(threads, compare_threads);
    return threads;
}

static GPtrArray *select_processes(const struct recording *recording, const struct scope *scope)
{
    GPtrArray *processes = g_ptr_array_new();
    for (guint i = 0; i < recording->processes->len; i++) {
        if (scope_has_process(scope, recording->processes->pdata[i]))
            g_ptr_array_add(processes, recording->processes->pdata[i]);
    }
    return processes;
}

static GPtrArray *rank_losses(const struct recording *recording, const struct scope *scope)
{
    GPtrArray *losses = g_ptr_array_new();
    for (guint i = 0; i < recording->losses->len; i++) {
        struct loss *loss = recording->losses->pdata[i];
        if (scope_has_loss(scope, loss))
            g_ptr_array_add(losses, loss);
    }
    g_ptr_array_sort(losses, compare_losses);
    return losses;
}

static bool gather_hangs(struct survey *survey, struct recording *recording, GError **error)
{
    survey->hangs = hangs_read(recording, error);
    for (guint i = 0; survey->hangs && i < survey->hangs->all->len; i++)
        timed_calls_add_open(survey->timed_calls,
                             &g_array_index(survey->hangs->all, struct hang, i).wait);
    return survey->hangs != NULL;
}

static bool gather(struct survey *survey, struct recording *recording, GError **error)
{
    g_autofree struct thread_cpu *threads = g_new0(struct thread_cpu, recording->threads->len);
    struct gathering gathering = {survey, threads};
    struct visitor visitor = {
        .state = &gathering,
        .sample = survey->parts & SURVEY_CPU ? add_sample : NULL,
        .zone = survey->parts & SURVEY_ZONES ? add_zone : NULL,
        .marker = survey->parts & (SURVEY_MARKERS | SURVEY_LOCKS_AND_IO) ? add_marker : NULL,
        .counter = survey->parts & SURVEY_COUNTERS ? add_update : NULL,
        .usage = survey->parts & SURVEY_USAGE ? add_usage : NULL,
    };
    if (survey->parts & SURVEY_HEAP)
        survey->heap = heap_read(recording, &survey->scope, error);
    if (survey->parts & SURVEY_HEAP && !survey->heap)
        return false;
    if (survey->parts & ~SURVEY_HEAP &&
        !recording_read(recording, &survey->scope.filter, &visitor, error))
        return false;
    if (survey->parts & (SURVEY_HANGS | SURVEY_LOCKS_AND_IO) &&
        !gather_hangs(survey, recording, error))
        return false;

    last_moments_rank(survey->last_moments, &survey->scope);
    survey->cpu_tree = call_tree_new(survey->cpu);
    wall_rank(survey->wall);
    survey->threads = rank_threads(survey, threads);
    marker_summary_rank(&survey->markers);
    if (survey->parts & SURVEY_ZONES)
        zones_rank(survey->zones, recording, &survey->scope);
    else
        g_array_set_size(survey->zones, 0);
    return true;
}

struct survey *survey_new(struct recording *recording, const struct scope *scope, unsigned parts,
                          GError **error)
{
    struct survey *survey = g_new(struct survey, 1);
    *survey = (struct survey){
        .recording = recording,
        .scope = *scope,
        .parts = parts,
        .processes = select_processes(recording, scope),
        .losses = rank_losses(recording, scope),
        .cpu = profile_new(recording),
        .wall = wall_new(recording),
        .last_moments = last_moments_new(recording),
        .zones = zones_new(recording),
        .markers = marker_summary_new(),
        .timed_calls = timed_calls_new(recording, &scope->filter),
        .usage = usage_summary_new(),
    };
    if (!gather(survey, recording, error))
        g_clear_pointer(&survey, survey_free);
    return survey;
}

void survey_free(struct survey *survey)
{
    g_ptr_array_unref(survey->processes);
    g_ptr_array_unref(survey->losses);
    profile_free(survey->cpu);
    wall_free(survey->wall);
    g_clear_pointer(&survey->cpu_tree, call_tree_free);
    g_clear_pointer(&survey->threads, g_array_unref);
    g_array_unref(survey->last_moments);
    g_array_unref(survey->zones);
    marker_summary_clear(&survey->markers);
    timed_calls_free(survey->timed_calls);
    g_clear_pointer(&survey->hangs, hangs_free);
    g_clear_pointer(&survey->heap, heap_free);
    g_hash_table_destroy(survey->usage);
    g_free(survey);
}

static bool recording_has_fibers(const struct recording *recording)
{
    for (guint i = 0; i < recording->threads->len; i++) {
        if (((const struct thread *)recording->threads->pdata[i])->is_fiber)
            return true;
    }
    return false;
}

bool survey_kernel_cpu(const struct survey *survey, uint64_t *cpu_ns)
{
    *cpu_ns = 0;
    if (scope_has_window(&survey->scope))
        return false;
    if (survey->scope.picks_threads) {
        if (recording_has_fibers(survey->recording))
            return false;
        for (guint i = 0; i < survey->threads->len; i++)
            *cpu_ns += g_array_index(survey->threads, struct thread_cpu, i).thread->cpu_ns;
    } else {
        for (guint i = 0; i < survey->processes->len; i++)
            *cpu_ns += ((const struct process *)survey->processes->pdata[i])->cpu_ns;
    }
    return true;
}

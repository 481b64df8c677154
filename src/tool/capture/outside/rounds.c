/* Chooses the source, and paces the drains, polls and flushes.
 *
 * Threads that have run lately are polled in every round. Idle ones take turns, or need no poll at
 * all if their switches are reported. Rounds are spaced out when they cost much.
 */
#include "tool/capture/outside/state.h"
#include "tool/util/error.h"

#include <unistd.h>

enum {
    PAUSE_MIN_NS = MILLISECOND_NS,
    FOLLOWED_PAUSE_MIN_NS = 4 * MILLISECOND_NS, /* polls then find only the places of waits */
    PAUSE_MAX_NS = 10 * MILLISECOND_NS,
    CALM_AFTER_NS = 100 * MILLISECOND_NS,
    ROUND_PARTS = 10, /* rounds get one part in this many of a CPU */
    IDLE_POLLS = 32,  /* in a round */
    START_SCANS_MAX = 8,
    DUMP_ROUNDS = 4,
    DUMP_PAUSE_US = 5000,
};

static GPtrArray *values_of(GHashTable *table)
{
    GPtrArray *values = g_ptr_array_sized_new(g_hash_table_size(table));
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, table);
    for (void *value; g_hash_table_iter_next(&iterator, NULL, &value);)
        g_ptr_array_add(values, value);
    return values;
}

/* Whose records they were is not known, so every thread's state is in doubt. */
static void loss_note(void *state, uint64_t records, uint64_t time_ns)
{
    (void)time_ns;
    struct outside *outside = state;
    struct outside_thread *busiest = NULL;
    g_autoptr(GPtrArray) threads = values_of(outside->threads);
    for (guint i = 0; i < threads->len; i++) {
        struct outside_thread *thread = threads->pdata[i];
        thread->waits.is_doubtful = thread->cpu.has_lost = thread->is_followed;
        thread->process->has_lost = true;
        thread_set_busy(thread, true);
        if (!busiest || thread->cpu.sampled_ns > busiest->cpu.sampled_ns)
            busiest = thread;
    }
    outside->must_scan = true;
    preemptions_forget(outside);
    if (busiest)
        built_process_add_loss(busiest->process->built, NULL, LOSS_PERF_BUFFER, records);
}

static int64_t source_drain(struct outside *outside, uint64_t until_ns)
{
    const struct source_listener listener = {
        .state = outside,
        .sample = samples_take,
        .forked = tasks_forked,
        .renamed = tasks_renamed,
        .mapped = tasks_mapped,
        .exited = tasks_exited,
        .switched = waits_switched,
        .lost = loss_note,
        .notice = outside_notice_add,
    };
    if (outside->options.refresh_inside)
        outside->options.refresh_inside(outside->options.state);
    struct source *source = outside->source;
    int64_t pause_ns = source ? source->methods->drain(source, until_ns, &listener) : INT64_MAX;
    stops_drain(outside, until_ns);
    outside->drained_ns = until_ns;
    return pause_ns;
}

/* By id, because a poll can end other threads too. */
static void threads_poll(struct outside *outside, const GArray *tids)
{
    for (guint i = 0; i < tids->len; i++) {
        struct outside_thread *thread = thread_find(outside, g_array_index(tids, pid_t, i));
        if (thread)
            thread_poll(thread);
    }
}

static void round_poll(struct outside *outside, guint idle_polls)
{
    g_autoptr(GArray) tids = g_array_new(false, false, sizeof(pid_t));
    for (GList *link = outside->busy.head; link; link = link->next)
        g_array_append_val(tids, ((struct outside_thread *)link->data)->tid);
    for (guint i = MIN(idle_polls, outside->idle.length); i > 0; i--) {
        GList *link = g_queue_pop_head_link(&outside->idle);
        g_queue_push_tail_link(&outside->idle, link);
        struct outside_thread *thread = link->data;
        if (!thread->is_followed || !outside->settings.wall || sleeper_exclusion_changed(thread))
            g_array_append_val(tids, thread->tid);
    }
    threads_poll(outside, tids);
}

/* Returns the source's longest pause. */
static int64_t table_update(struct outside *outside, uint64_t until_ns)
{
    g_autoptr(GArray) relatives = discovery_search(outside);
    int64_t pause_ns =
        source_drain(outside, relatives && relatives->len ? monotonic_ns() : until_ns);
    if (relatives)
        discovery_adopt(outside, relatives);
    return pause_ns;
}

static void processes_poll(struct outside *outside, guint idle_polls)
{
    g_autoptr(GPtrArray) processes = values_of(outside->processes);
    for (guint i = 0; i < processes->len; i++) {
        struct outside_process *process = processes->pdata[i];
        /* An exec that is not yet known may have made a region of its own. */
        process_find_region(process,
                            process->is_followed ? outside->drained_ns : process->layout_ns);
        if (process->has_lost)
            process_space_refresh(process->space, NULL);
        process->has_lost = false;
    }
    round_poll(outside, idle_polls);
    counters_read(outside, processes);
    for (guint i = 0; i < processes->len; i++) {
        struct outside_process *process = processes->pdata[i];
        if (!process->is_followed && process->has_run)
            process->clock_cpu_ns =
                MAX(process->clock_cpu_ns, excess(proc_cpu_ns(process->pid), process->base_cpu_ns));
        usage_read(process, false);
        process_check_title(process, monotonic_ns());
        process_check_end(process);
    }
}

/* A lock counts as held only if it was read between two looks that found the threads still. */
static void blockers_read(struct outside *outside)
{
    g_autoptr(GPtrArray) threads = values_of(outside->threads);
    g_autoptr(GArray) tids = g_array_new(false, false, sizeof(pid_t));
    for (guint i = 0; i < threads->len; i++) {
        struct outside_thread *thread = threads->pdata[i];
        struct place *place = waits_open_place(thread);
        if (place && mmap_lock_is_contended(thread->process))
            continue;
        bool has_woken = !place && thread->waits.place && thread->waits.place->blocker;
        if (has_woken || (place && (blocker_read(thread, place) || !thread->is_followed)))
            g_array_append_val(tids, thread->tid);
    }
    threads_poll(outside, tids);
    for (guint i = 0; i < tids->len; i++) {
        const struct outside_thread *thread = thread_find(outside, g_array_index(tids, pid_t, i));
        if (thread)
            blocker_check_deadlock(thread);
    }
}

static void flush(struct outside *outside)
{
    blockers_read(outside);
    g_autoptr(GPtrArray) processes = values_of(outside->processes);
    for (guint i = 0; i < processes->len; i++)
        process_prepare_flush(processes->pdata[i]);
    uint64_t now_ns = monotonic_ns();
    recording_builder_flush(outside->builder, now_ns);
    outside->flush_due_ns = now_ns + SECOND_NS;
}

/* Pauses vary by half either way, so that they cannot lock to a periodic pattern in the program. */
static void round_schedule(struct outside *outside, uint64_t cost_ns)
{
    uint64_t now_ns = monotonic_ns();
    uint64_t pause_ns = CLAMP(outside->period_ns ?: PAUSE_MAX_NS, PAUSE_MIN_NS, PAUSE_MAX_NS);
    bool is_stopping = outside->stops && now_ns < outside->stop_asked_ns + CALM_AFTER_NS;
    if (outside->source && outside->source->sees_tasks && !is_stopping)
        pause_ns = now_ns > outside->waited_ns + CALM_AFTER_NS
                       ? PAUSE_MAX_NS
                       : MAX(pause_ns, FOLLOWED_PAUSE_MIN_NS);
    else if (outside->busy.length == 0)
        pause_ns = PAUSE_MAX_NS;
    /* The first look at a thousand threads says nothing of the next round. */
    cost_ns = MIN(cost_ns, 2 * outside->round_cost_ns + MILLISECOND_NS);
    outside->round_cost_ns = (3 * outside->round_cost_ns + cost_ns) / 4;
    outside->pause_ns = MAX(pause_ns, ROUND_PARTS * outside->round_cost_ns);
    outside->round_due_ns =
        now_ns + (uint64_t)((double)outside->pause_ns * (0.5 + g_random_double()));
}

int64_t outside_poll(struct outside *outside)
{
    uint64_t start_ns = monotonic_ns();
    bool is_due = start_ns >= outside->round_due_ns || g_hash_table_size(outside->statuses) > 0;
    int64_t pause_ns = is_due ? table_update(outside, start_ns) : source_drain(outside, start_ns);
    if (is_due) {
        uint64_t before_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
        processes_poll(outside, IDLE_POLLS);
        round_schedule(outside, clock_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns);
        g_hash_table_remove_all(outside->statuses);
        if (start_ns >= outside->flush_due_ns)
            flush(outside);
    }
    return MIN(pause_ns, (int64_t)excess(outside->round_due_ns, monotonic_ns()));
}

static void catch_up(struct outside *outside)
{
    table_update(outside, monotonic_ns());
    processes_poll(outside, G_MAXUINT);
}

void outside_flush(struct outside *outside)
{
    catch_up(outside);
    flush(outside);
}

void outside_note_end(struct outside *outside, pid_t pid, int wait_status)
{
    g_hash_table_insert(outside->statuses, GINT_TO_POINTER(pid), GINT_TO_POINTER(wait_status));
    struct outside_process *process = process_find(outside, pid);
    if (process)
        usage_read_last_peak(process);
    if (!process || process->is_followed)
        return;
    outside->must_scan = true; /* for its orphans */
    struct proc_stat stat;
    if (proc_read_stat(pid, 0, &stat))
        g_strlcpy(process->name, stat.name, sizeof process->name);
    process->clock_cpu_ns =
        MAX(process->clock_cpu_ns, excess(proc_cpu_ns(pid), process->base_cpu_ns));
    g_autoptr(GArray) tids = g_array_new(false, false, sizeof(pid_t));
    for (GList *link = process->threads.head; link; link = link->next)
        g_array_append_val(tids, ((struct outside_thread *)link->data)->tid);
    threads_poll(outside, tids);
}

const char *outside_refusal(const struct outside *outside)
{
    return outside->refusal;
}

bool outside_follows_threads(const struct outside *outside)
{
    return outside->source && outside->source->sees_tasks && outside->settings.wall;
}

GArray *outside_live_pids(const struct outside *outside)
{
    GArray *pids = g_array_new(false, false, sizeof(pid_t));
    g_autoptr(GPtrArray) processes = values_of(outside->processes);
    for (guint i = 0; i < processes->len; i++) {
        const struct outside_process *process = processes->pdata[i];
        if (!g_hash_table_contains(outside->statuses, GINT_TO_POINTER(process->pid)))
            g_array_append_val(pids, process->pid);
    }
    return pids;
}

static void outside_free(struct outside *outside)
{
    if (outside->source)
        outside->source->methods->free(outside->source);
    if (outside->stops)
        outside->stops->methods->free(outside->stops);
    g_autoptr(GPtrArray) processes = values_of(outside->processes);
    for (guint i = 0; i < processes->len; i++)
        process_free(processes->pdata[i]);
    recording_builder_free(outside->builder);
    stacks_close(outside);
    preemptions_forget(outside);
    counters_clear(&outside->counters);
    g_hash_table_unref(outside->processes);
    g_hash_table_unref(outside->threads);
    g_hash_table_unref(outside->statuses);
    g_ptr_array_unref(outside->notices);
    g_free(outside->refusal);
    g_free(outside);
}

void outside_finish(struct outside *outside)
{
    catch_up(outside);
    g_autoptr(GPtrArray) threads = values_of(outside->threads);
    for (guint i = 0; i < threads->len; i++)
        thread_end_if_left(threads->pdata[i]);
    g_autoptr(GPtrArray) processes = values_of(outside->processes);
    for (guint i = 0; i < processes->len; i++) {
        struct outside_process *process = processes->pdata[i];
        usage_read(process, true);
        for (GList *link = process->threads.head; link; link = link->next)
            samples_end(link->data, outside->drained_ns);
    }
    flush(outside);
    outside_free(outside);
}

/* Starting. */

static struct outside *outside_new(const struct outside_options *options)
{
    struct outside *outside = g_new0(struct outside, 1);
    outside->options = *options;
    outside->settings = *options->settings;
    outside->builder = recording_builder_new(options->sink);
    outside->pid_namespace = proc_pid_namespace(getpid());
    outside->notices = g_ptr_array_new_with_free_func(g_free);
    outside->processes = g_hash_table_new(NULL, NULL);
    outside->threads = g_hash_table_new(NULL, NULL);
    outside->statuses = g_hash_table_new(NULL, NULL);
    outside->pause_ns = PAUSE_MAX_NS;
    outside->flush_due_ns = monotonic_ns() + SECOND_NS;
    outside->is_starting = true;
    stacks_open(outside);
    return outside;
}

static bool root_adopt(struct outside *outside, pid_t pid, GError **error)
{
    char status[PROC_STATUS_BYTES];
    struct proc_stat stat;
    if (proc_read(pid, 0, "status", status, sizeof status) <= 0 || !proc_read_stat(pid, 0, &stat))
        return fail(error, "there is no process %d", pid);
    if (stat.is_kernel_thread)
        return fail(error, "%d is a thread of the kernel, which cannot be recorded", pid);
    pid = proc_process_after(status, "\nTgid:"); /* a thread stands for its process */
    if (pid == getpid())
        return fail(error, "process %d is tacho itself", pid);
    struct outside_process *process =
        process_find(outside, pid) ?: process_adopt(outside, pid, false);
    if (!process)
        return fail(error, "process %d has ended", pid);
    process->awaits_exec = outside->options.is_launched;
    outside->launch_ticks = process->start_ticks;
    return true;
}

/* Takes over `source` if it can sample some thread of these processes. */
static bool source_try(struct outside *outside, struct source *source, GError **error)
{
    if (!source)
        return false;
    g_autoptr(GPtrArray) processes = values_of(outside->processes);
    for (guint i = 0; i < processes->len; i++) {
        struct outside_process *process = processes->pdata[i];
        g_autoptr(GArray) tids = proc_list(process->pid);
        struct outside_thread *thread = process->threads.head ? process->threads.head->data : NULL;
        for (guint j = 0; !thread && j < tids->len; j++)
            thread = thread_adopt(process, g_array_index(tids, pid_t, j), false);
        g_clear_error(error);
        if (!thread ||
            !source->methods->add(source, process->pid, thread->tid, process->awaits_exec, error))
            continue;
        outside->source = source;
        thread->is_added = true;
        thread->is_followed = process->is_followed = source->sees_tasks;
        return true;
    }
    source->methods->free(source);
    return false;
}

/* Yama refuses the stacks of waits, but not perf events. */
static bool roots_check(struct outside *outside, const char *refusal, GError **error)
{
    /* The caller then leaves everything to the program's own recorder. */
    if (refusal && outside->options.is_launched)
        return fail(error, "%s", refusal);
    g_autoptr(GPtrArray) processes = values_of(outside->processes);
    for (guint i = 0; i < processes->len && !outside->options.is_launched; i++) {
        const struct outside_process *process = processes->pdata[i];
        g_autofree char *obstacle = proc_obstacle(process->pid);
        g_autofree char *executable = proc_executable(process->pid);
        if (obstacle && (!executable || !outside->source))
            return fail(error, "cannot see into process %d: %s%s%s", process->pid, obstacle,
                        executable && refusal ? "; " : "", executable && refusal ? refusal : "");
    }
    return true;
}

/* Threads may start others while they are being added. */
static void relatives_gather(struct outside *outside)
{
    g_autoptr(GPtrArray) tried = values_of(outside->threads);
    for (guint i = 0; i < tried->len; i++) {
        if (!((struct outside_thread *)tried->pdata[i])->is_added)
            thread_add_to_source(tried->pdata[i]);
    }
    for (int i = 0; i < START_SCANS_MAX && !(outside->options.is_launched && tried->len > 0); i++) {
        g_autoptr(GArray) relatives = discovery_search(outside);
        source_drain(outside, monotonic_ns());
        if (discovery_adopt(outside, relatives) == 0)
            break;
    }
    outside->is_starting = false;
    g_autoptr(GPtrArray) processes = values_of(outside->processes);
    for (guint i = 0; i < processes->len && !outside->options.is_launched; i++) {
        struct outside_process *process = processes->pdata[i];
        /* What was mapped before its events began. */
        process_space_refresh(process->space, NULL);
        process_check_access(process);
    }
}

static bool roots_adopt(struct outside *outside, const pid_t *pids, size_t count, GError **error)
{
    for (size_t i = 0; i < count; i++) {
        if (!root_adopt(outside, pids[i], error))
            return false;
    }
    return true;
}

/* Adopts the roots and chooses their source. `refusal` is set to why there is none. */
static bool roots_attach(struct outside *outside, const pid_t *pids, size_t count, char **refusal,
                         GError **error)
{
    const struct settings *settings = &outside->settings;
    g_autoptr(GError) perf = NULL;
    g_autoptr(GError) ptrace = NULL;
    /* This can take long, and a process's recording starts when it is adopted. */
    struct source *source = perf_source_new(settings->rate_hz, settings->wall, &perf);
    if (!roots_adopt(outside, pids, count, error)) {
        if (source)
            source->methods->free(source);
        return false;
    }
    if (!source_try(outside, source, &perf) && settings->rate_hz != 0 &&
        !source_try(outside, ptrace_source_new(&ptrace), &ptrace) && perf && ptrace)
        *refusal = g_strdup_printf("%s; and %s", perf->message, ptrace->message);
    return true;
}

struct outside *outside_start(const pid_t *pids, size_t count,
                              const struct outside_options *options, GError **error)
{
    struct outside *outside = outside_new(options);
    struct settings *settings = &outside->settings;
    if (settings->totals_only)
        settings->rate_hz = settings->usage_ns = 0;
    if (settings->rate_hz == 0)
        settings->wall = CHOICE_OFF;
    outside->period_ns = settings->rate_hz ? SECOND_NS / settings->rate_hz : 0;
    g_autofree char *refusal = NULL;
    if (!roots_attach(outside, pids, count, &refusal, error) ||
        !roots_check(outside, refusal, error)) {
        outside_free(outside);
        return NULL;
    }
    if (refusal) {
        outside->refusal = g_strdup_printf("CPU time was not sampled from outside: %s.", refusal);
        outside_notice_add(outside, outside->refusal);
    }
    relatives_gather(outside);
    processes_poll(outside, 0);
    return outside;
}

bool outside_dump(const pid_t *pids, size_t count, const struct outside_options *options,
                  GError **error)
{
    struct outside *outside = outside_new(options);
    outside->settings.wall = CHOICE_AUTO;
    /* Only a source can tell where a running thread is. */
    outside->settings.rate_hz = SECOND_NS / MILLISECOND_NS;
    outside->period_ns = MILLISECOND_NS;
    g_autofree char *refusal = NULL;
    if (!roots_attach(outside, pids, count, &refusal, error) ||
        !roots_check(outside, NULL, error)) {
        outside_free(outside);
        return false;
    }
    if (refusal) {
        g_autofree char *notice = g_strdup_printf("Running threads have no stacks: %s.", refusal);
        outside_notice_add(outside, notice);
    }
    relatives_gather(outside);
    for (int i = 0; i < DUMP_ROUNDS; i++) {
        catch_up(outside);
        g_usleep(DUMP_PAUSE_US);
    }
    outside_finish(outside);
    return true;
}

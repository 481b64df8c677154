/* The table of threads, from the start of each to its end. */
#include "common/settings/name_filter.h"
#include "tool/capture/outside/state.h"

static void patterns_note(const struct outside_thread *thread)
{
    const struct outside_process *process = thread->process;
    const char *filter = process->outside->settings.sample_threads;
    if (!process->built || name_filter_is_default(filter))
        return;
    for (struct name_pattern pattern; name_pattern_next(&filter, &pattern);)
        if (name_pattern_matches(&pattern, thread->name, thread->tid == process->pid))
            built_process_add_thread_pattern(process->built, pattern.text, pattern.length);
}

void thread_set_name(struct outside_thread *thread, const char *name)
{
    g_strlcpy(thread->name, name, sizeof thread->name);
    thread->is_filtered = !name_filter_passes(thread->process->outside->settings.sample_threads,
                                              name, thread->tid == thread->process->pid);
    patterns_note(thread);
    /* A process that records itself leaves its service thread out, and so does this half. */
    const struct outside_process *process = thread->process;
    const struct outside_thread *first = process->threads.head ? process->threads.head->data : NULL;
    if (process->outside->options.inside && thread->tid != process->pid && !thread->had_slot &&
        g_str_equal(name, "tacho") && first && !g_str_equal(first->name, "tacho")) {
        thread->is_filtered = true;
        built_thread_hide(thread->built);
    }
    built_thread_rename(thread->built, name);
}

static GQueue *queue_of(const struct outside_thread *thread)
{
    struct outside *outside = thread->process->outside;
    return thread->is_busy ? &outside->busy : &outside->idle;
}

void thread_set_busy(struct outside_thread *thread, bool is_busy)
{
    if (is_busy == thread->is_busy)
        return;
    g_queue_unlink(queue_of(thread), &thread->turn_link);
    thread->is_busy = is_busy;
    g_queue_push_tail_link(queue_of(thread), &thread->turn_link);
}

struct outside_thread *thread_start(struct outside_process *process, pid_t tid,
                                    const struct outside_thread *parent, const char *name,
                                    uint64_t time_ns)
{
    struct outside_thread *thread = thread_find(process->outside, tid);
    if (thread) /* its exit was missed, and the id is in use again */
        thread_end(thread, thread->looked_ns);
    thread = g_new(struct outside_thread, 1);
    *thread = (struct outside_thread){
        .process = process,
        .link.data = thread,
        .turn_link.data = thread,
        .tid = tid,
        .own_tid = is_nested(process) ? proc_own_tid(process->pid, tid) : tid,
        .is_busy = true,
        .is_added = process->is_followed,
        .is_followed = process->is_followed,
        .looked_ns = time_ns,
        .waits.since_ns = time_ns,
        .usage.of[USAGE_PERIOD_NS] = time_ns,
    };
    thread->built = built_thread_start(
        process->built, parent && parent->process == process ? parent->built : NULL,
        (uint32_t)(uses_own_ids(process) ? thread->own_tid : tid), name, time_ns);
    thread_set_name(thread, name);
    g_queue_push_tail_link(&process->threads, &thread->link);
    g_queue_push_tail_link(queue_of(thread), &thread->turn_link);
    g_hash_table_insert(process->outside->threads, GINT_TO_POINTER(tid), thread);
    return thread;
}

struct outside_thread *thread_adopt(struct outside_process *process, pid_t tid, bool is_new)
{
    struct proc_stat stat;
    struct proc_schedule schedule;
    if (!proc_read_stat(process->pid, tid, &stat) || stat.is_exiting ||
        !proc_read_schedule(process->pid, tid, &schedule))
        return NULL;
    uint64_t age_ns = is_new ? schedule.cpu_ns + schedule.queued_ns : 0;
    struct outside_thread *thread = thread_start(
        process, tid, NULL, stat.name, MAX(excess(monotonic_ns(), age_ns), process->image_ns));
    if (tid == process->pid)
        process->found_ns = monotonic_ns();
    if (!is_new) {
        thread->schedule = schedule;
        usage_begin_thread(thread);
    }
    return thread;
}

void thread_add_to_source(struct outside_thread *thread)
{
    struct outside_process *process = thread->process;
    struct source *source = process->outside->source;
    g_autoptr(GError) error = NULL;
    thread->is_added = source && source->methods->add(source, process->pid, thread->tid,
                                                      process->awaits_exec, &error);
    thread->is_followed = thread->is_added && source->sees_tasks;
    process->is_followed |= thread->is_followed;
    if (error)
        process_check_access(process);
    struct proc_stat stat;
    if (!error || process->has_source_notice || process->is_hidden ||
        !proc_read_stat(process->pid, thread->tid, &stat) || stat.is_exiting)
        return;
    process->has_source_notice = true;
    g_autofree char *notice = g_strdup_printf("Threads of process %d have no CPU samples: %s.",
                                              process->pid, error->message);
    built_process_add_notice(process->built, notice);
}

bool thread_read_inside(struct outside_thread *thread, struct inside_thread *inside)
{
    struct outside_process *process = thread->process;
    thread->has_slot = process->has_region &&
                       inside_find_thread(process->outside->options.inside,
                                          process->region.region_id, thread->own_tid, inside);
    if (!thread->has_slot)
        return false;
    thread->had_slot = true;
    thread->cpu.has_zones |= inside->has_totals || inside->zone_count > 0 || inside->fiber_id != 0;
    thread->is_excluded = inside->is_excluded;
    thread->sampled_from_ns = inside->sampled_from_ns;
    thread->cpu.credit_ns += (int64_t)excess(inside->sampled_ns, thread->cpu.inside_ns);
    thread->cpu.inside_ns = MAX(inside->sampled_ns, thread->cpu.inside_ns);
    return true;
}

bool thread_is_recorded(const struct outside_thread *thread)
{
    const struct outside_process *process = thread->process;
    bool is_paused =
        process->has_region ? process->region.is_paused : process->outside->settings.paused;
    return !process->awaits_exec && !is_paused &&
           !(thread->had_slot ? thread->is_excluded : thread->is_filtered);
}

void thread_free(struct outside_thread *thread)
{
    g_queue_unlink(&thread->process->threads, &thread->link);
    g_queue_unlink(queue_of(thread), &thread->turn_link);
    g_hash_table_remove(thread->process->outside->threads, GINT_TO_POINTER(thread->tid));
    samples_free(thread);
    waits_free(&thread->waits);
    g_free(thread);
}

void thread_close(struct outside_thread *thread, uint64_t time_ns)
{
    bool has_left = waits_close(thread, time_ns);
    samples_end(thread, time_ns);
    built_thread_set_cpu(thread->built, thread->cpu.used_ns);
    if (has_left)
        built_thread_end(thread->built, time_ns);
    thread->process->ended_cpu_ns += thread->cpu.used_ns;
    thread->process->ended_ns = MAX(thread->process->ended_ns, time_ns);
}

void thread_end(struct outside_thread *thread, uint64_t time_ns)
{
    struct source *source = thread->process->outside->source;
    if (thread->process->threads.length == 1)
        usage_read(thread->process, true);
    preemptions_exited(thread, time_ns);
    if (thread->is_added)
        source->methods->remove(source, thread->tid);
    thread_close(thread, time_ns);
    thread_free(thread);
}

/* Samples a process with an interpreter by ptrace, while perf events follow its threads.
 *
 * A perf sample is read long after it was taken, when the interpreter's frames have changed. So
 * such a thread is stopped for its samples, and those from perf events are only a reserve.
 */
#include "tool/capture/outside/state.h"

enum {
    REGION_AWAITED_NS = 100 * MILLISECOND_NS
};

static void refusal_tell(struct outside_process *process, const char *cause)
{
    g_autofree char *notice = g_strdup_printf(
        "CPU samples of process %d from outside have no %s frames: %s.", process->pid,
        process_space_interpreter(process->space)->methods->language, cause);
    built_process_add_notice(process->built, notice);
}

static void stops_try(struct outside_thread *thread)
{
    struct outside_process *process = thread->process;
    struct outside *outside = process->outside;
    g_autoptr(GError) error = NULL;
    outside->stops = outside->stops ?: ptrace_source_new(&error);
    process->has_tried_stops = true;
    process->allows_stops =
        outside->stops &&
        outside->stops->methods->add(outside->stops, process->pid, thread->tid, false, &error);
    if (process->allows_stops) {
        /* The check is to be made again after an exec. */
        outside->stops->methods->remove(outside->stops, process->pid);
        return;
    }
    struct proc_stat stat;
    if (proc_read_stat(process->pid, thread->tid, &stat) && !stat.is_exiting)
        refusal_tell(process, error->message);
    else
        process->has_tried_stops = false;
}

bool stops_serve(struct outside_thread *thread)
{
    struct outside_process *process = thread->process;
    const struct outside *outside = process->outside;
    bool awaits_region = outside->options.inside && !process->has_region &&
                         outside->drained_ns < process->image_ns + REGION_AWAITED_NS;
    if (!thread->is_followed || awaits_region || !process_space_interpreter(process->space))
        return false;
    if (!process->has_tried_stops)
        stops_try(thread);
    return process->allows_stops;
}

void stops_request(struct outside_thread *thread, uint64_t owed_ns)
{
    struct outside_process *process = thread->process;
    struct outside *outside = process->outside;
    struct source *source = thread->is_followed ? outside->stops : outside->source;
    outside->stop_asked_ns = thread->looked_ns;
    thread->waits.gil.stops++;
    source->methods->request(
        source, &(struct source_request){.pid = process->pid,
                                         .tid = thread->tid,
                                         .owed_ns = owed_ns,
                                         .interpreter = process_space_interpreter(process->space),
                                         .own_tid = thread->own_tid});
}

static void sample_take(void *state, const struct source_sample *sample)
{
    struct outside_thread *thread = thread_find(state, sample->tid);
    if (!thread || !thread->is_followed || sample->time_ns < thread->process->image_ns)
        return;
    thread->stopped_ns = sample->time_ns;
    samples_take(state, sample);
}

void stops_drain(struct outside *outside, uint64_t until_ns)
{
    const struct source_listener listener = {
        .state = outside, .sample = sample_take, .notice = outside_notice_add};
    if (outside->stops)
        outside->stops->methods->drain(outside->stops, until_ns, &listener);
}

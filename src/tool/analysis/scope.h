/* The part of a recording that a report is about. */
#pragma once

#include "tool/recording/read/crashes.h"
#include "tool/recording/read/recording.h"

struct scope {
    struct filter filter;
    const bool *processes; /* by process index; NULL for all */
    bool picks_threads;    /* threads were chosen one by one, and not just by their process */
    bool is_cut;           /* `tacho cut` has left only a part of one of its processes */
};

#define SCOPE_ALL ((struct scope){.filter = FILTER_ALL})

static inline bool scope_has_process(const struct scope *scope, const struct process *process)
{
    return !scope->processes || scope->processes[process->index];
}

static inline bool scope_has_thread(const struct scope *scope, const struct thread *thread)
{
    return !scope->filter.threads || scope->filter.threads[thread->index];
}

static inline bool scope_overlaps(const struct scope *scope, int64_t start_ns, int64_t end_ns)
{
    return end_ns >= scope->filter.from_ns && start_ns <= scope->filter.to_ns;
}

/* Loss with no thread may be that of any thread in its process. Loss is not timed, so a window has
 * all of any thread that lived in it. */
static inline bool scope_has_loss(const struct scope *scope, const struct loss *loss)
{
    const struct thread *thread = loss->thread;
    if (thread)
        return scope_has_thread(scope, thread) &&
               scope_overlaps(scope, thread->start_ns, thread->end_ns);
    return scope_has_process(scope, loss->process) &&
           scope_overlaps(scope, loss->process->start_ns, loss->process->end_ns);
}

static inline bool scope_has_crash(const struct scope *scope, const struct crash *crash)
{
    return scope_has_process(scope, crash->process) && crash->time_ns <= scope->filter.to_ns &&
           (!crash->thread || scope_has_thread(scope, crash->thread));
}

static inline bool scope_has_window(const struct scope *scope)
{
    return scope->filter.from_ns != INT64_MIN || scope->filter.to_ns != INT64_MAX;
}

/* Whether what is counted per process and for the whole run applies to it. */
static inline bool scope_is_whole_processes(const struct scope *scope)
{
    return !scope->picks_threads && !scope->is_cut && !scope_has_window(scope);
}

/* Whether what is counted over the life of the process, or of a thread in it, may exceed the
 * scope's time. */
static inline bool scope_has_window_on(const struct scope *scope, const struct process *process)
{
    return scope_has_window(scope) || cut_has_window(&process->cut);
}

/* A process as the scope shows it: one that outlives the window is still running at its end. */
struct scoped_process {
    struct process process;
    bool has_cpu; /* the scope has all that process.cpu_ns counts; if not, that is 0 */
};

static inline struct scoped_process scope_clip(const struct scope *scope,
                                               const struct process *whole)
{
    const struct cut *cut = &whole->cut;
    int64_t from_ns = MAX(scope->filter.from_ns, cut->has_from ? cut->from_ns : INT64_MIN);
    int64_t to_ns = MIN(scope->filter.to_ns, cut->has_to ? cut->to_ns : INT64_MAX);
    struct process part = *whole;
    part.start_ns = CLAMP(from_ns, whole->start_ns, whole->end_ns);
    part.end_ns = CLAMP(to_ns, part.start_ns, whole->end_ns);
    if (part.end_ns < whole->end_ns)
        part.fate = FATE_RUNNING;
    if (part.crash && !scope_has_crash(scope, part.crash))
        part.crash = NULL;
    bool has_cpu = !scope->picks_threads && !cut->picks_threads &&
                   part.start_ns == whole->start_ns && part.end_ns == whole->end_ns;
    part.cpu_ns = has_cpu ? whole->cpu_ns : 0;
    part.peak_resident_bytes = has_cpu ? whole->peak_resident_bytes : 0;
    return (struct scoped_process){part, has_cpu};
}

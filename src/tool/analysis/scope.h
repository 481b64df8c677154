/* The part of a recording that a report is about. */
#pragma once

#include "tool/recording/read/crashes.h"
#include "tool/recording/read/recording.h"

struct scope {
    struct filter filter;
    const bool *processes; /* by process index; NULL for all */
    bool picks_threads;    /* threads were chosen one by one, and not just by their process */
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

/* Loss with no thread may be that of any thread in its process. */
static inline bool scope_has_loss(const struct scope *scope, const struct loss *loss)
{
    return loss->thread ? scope_has_thread(scope, loss->thread)
                        : scope_has_process(scope, loss->process);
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
    return !scope->picks_threads && !scope_has_window(scope);
}

/* Loss is worded as in reports. */
#include "tool/export/warnings.h"

#include "tool/analysis/loss_text.h"
#include "tool/util/log.h"
#include "tool/util/text.h"

#include <stdio.h>

#define LOSS_PREFIX "Lost "

static char *warning_of_step(const struct loss *whole, const struct loss_step *step)
{
    g_autofree char *loss = loss_describe(whole->cause, whole->process, step->records);
    if (step->records == step->total)
        return g_strconcat(LOSS_PREFIX, loss, NULL);
    return g_strdup_printf(LOSS_PREFIX "%s; %s so far", loss, text_count(step->total).text);
}

GPtrArray *warnings_new(const struct recording *recording, const struct scope *scope)
{
    g_autoptr(GPtrArray) losses = loss_describe_by_cause(recording, scope);
    GPtrArray *warnings = g_ptr_array_new_with_free_func(g_free);
    if (recording->lens)
        g_ptr_array_add(warnings, lens_describe(recording->lens));
    for (guint i = 0; i < recording->processes->len; i++) {
        const struct process *process = recording->processes->pdata[i];
        if (!process->crash || !scope_has_crash(scope, process->crash))
            continue;
        g_autofree char *summary = crash_summary(process->crash);
        g_ptr_array_add(warnings, g_strdup_printf("%s (pid %u) crashed: %s", process->name,
                                                  process->pid, summary));
    }
    for (guint i = 0; i < losses->len; i++)
        g_ptr_array_add(warnings, g_strconcat(LOSS_PREFIX, losses->pdata[i], NULL));
    if (losses->len > 0 && scope_has_window(scope))
        g_ptr_array_add(warnings, g_strdup(LOSS_IN_WINDOW_NOTE));
    for (guint i = 0; i < recording->notices->len; i++)
        g_ptr_array_add(warnings, g_strdup(recording->notices->pdata[i]));
    return warnings;
}

/* Clamps a warning's time to the exported range, whose end is exclusive. */
static int64_t time_shown(const struct recording *recording, const struct scope *scope,
                          int64_t time_ns)
{
    int64_t end_ns = MIN(scope->filter.to_ns, recording->duration_ns);
    return MAX(MIN(time_ns, end_ns - 1), MAX(scope->filter.from_ns, 0));
}

/* A warning without a thread goes on its process's first thread, or else the first of all. */
void warnings_place(const struct recording *recording, const struct scope *scope,
                    warning_function *add, void *state)
{
    const struct thread *first = NULL;
    g_autofree const struct thread **first_of_process =
        g_new0(const struct thread *, recording->processes->len);
    for (guint i = recording->threads->len; i-- > 0;) {
        const struct thread *thread = recording->threads->pdata[i];
        if (scope_has_thread(scope, thread))
            first = first_of_process[thread->process->index] = thread;
    }
    if (!first)
        return;

    for (guint i = 0; i < recording->losses->len; i++) {
        const struct loss *loss = recording->losses->pdata[i];
        if (!scope_has_loss(scope, loss))
            continue;
        const struct thread *thread = loss->thread ?: first_of_process[loss->process->index] ?: first;
        for (uint32_t step = 0; step < loss->step_count; step++) {
            g_autofree char *text = warning_of_step(loss, &loss->steps[step]);
            add(state, thread, time_shown(recording, scope, loss->steps[step].time_ns), text);
        }
    }
    g_autofree char *lens = recording->lens ? lens_describe(recording->lens) : NULL;
    if (lens)
        add(state, first, time_shown(recording, scope, first->start_ns), lens);
    for (guint i = 0; i < recording->notices->len; i++)
        add(state, first, time_shown(recording, scope, first->start_ns),
            recording->notices->pdata[i]);
}

void warnings_print(const struct recording *recording, const struct scope *scope)
{
    g_autoptr(GPtrArray) warnings = warnings_new(recording, scope);
    for (guint i = 0; i < warnings->len; i++)
        log_print("%s", (const char *)warnings->pdata[i]);
}

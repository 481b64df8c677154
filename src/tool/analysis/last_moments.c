#include "tool/analysis/last_moments.h"

#include "tool/analysis/order.h"
#include "tool/util/text.h"

#include <stdlib.h>

enum {
    TEARDOWN_MAX_NS = 1000000000
};

static void moment_clear(void *moment)
{
    g_clear_pointer(&((struct last_moment *)moment)->open_calls, g_array_unref);
}

/* The kernel ends the other threads of a dying process first, and the process some time later. */
static bool lived_to_the_end(const struct thread *thread)
{
    const struct process *process = thread->process;
    if (thread->end_ns >= process->end_ns)
        return true;
    if (process->crash)
        return thread->end_ns >= process->crash->time_ns;
    return process->fate != FATE_RUNNING && thread->missed_end &&
           process->end_ns - thread->end_ns < TEARDOWN_MAX_NS;
}

static bool is_cut_short(const struct thread *thread)
{
    const struct process *process = thread->process;
    bool has_failed = process->fate == FATE_EXITED && process->exit_status != 0;
    return (process->fate == FATE_KILLED || process->fate == FATE_RUNNING || has_failed ||
            process->crash) &&
           lived_to_the_end(thread);
}

GArray *last_moments_new(const struct recording *recording)
{
    GArray *moments = g_array_new(false, true, sizeof(struct last_moment));
    g_array_set_clear_func(moments, moment_clear);
    for (guint i = 0; i < recording->threads->len; i++) {
        struct last_moment moment = {.thread = recording->threads->pdata[i]};
        if (is_cut_short(moment.thread))
            g_array_append_val(moments, moment);
    }
    return moments;
}

static int compare_to_thread(const void *thread, const void *moment)
{
    return order_ascending(((const struct thread *)thread)->index,
                           ((const struct last_moment *)moment)->thread->index);
}

/* Before they are ranked. NULL if the thread ended in good order. */
static struct last_moment *moment_of(GArray *moments, const struct thread *thread)
{
    return is_cut_short(thread) ? bsearch(thread, moments->data, moments->len,
                                          sizeof(struct last_moment), compare_to_thread)
                                : NULL;
}

void last_moments_add_zone(GArray *moments, const struct zone_event *zone)
{
    struct last_moment *moment = zone->is_open ? moment_of(moments, zone->thread) : NULL;
    if (!moment)
        return;
    if (!moment->open_calls)
        moment->open_calls = g_array_new(false, false, sizeof(struct pending_call));
    struct pending_call call = {zone->site, zone->duration_ns};
    g_array_append_val(moment->open_calls, call);
}

/* Time that nobody sampled has no frame, or only "[kernel]". */
static bool tells_place(const struct stack *stack)
{
    for (; stack; stack = stack->caller) {
        const struct function *function = stack->frame->function;
        if (function->kind == FUNCTION_NATIVE && !g_str_equal(function->name, "[kernel]"))
            return true;
    }
    return false;
}

void last_moments_add_sample(GArray *moments, const struct sample_event *sample)
{
    struct last_moment *moment = moment_of(moments, sample->thread);
    if (!moment)
        return;
    bool is_placed = tells_place(sample->stack);
    bool is_later = !moment->sample.stack || sample->time_ns >= moment->sample.time_ns;
    if (is_placed == tells_place(moment->sample.stack) ? is_later : is_placed)
        moment->sample = *sample;
}

static bool is_on_thread(const struct thread *thread)
{
    return !thread->is_fiber || thread->fiber_status == FIBER_RUNNING;
}

const struct crash *last_moment_crash(const struct last_moment *moment)
{
    const struct thread *thread = moment->thread;
    const struct thread *runner = thread->fiber_status == FIBER_RUNNING ? thread->carrier : thread;
    const struct crash *crash = thread->process->crash;
    while (crash && crash->thread != runner)
        crash = crash->next;
    return crash;
}

bool last_moment_is_undated(const struct last_moment *moment)
{
    return moment->thread->process->fate == FATE_KILLED && !moment->thread->process->crash;
}

static int compare_moments(const void *left, const void *right)
{
    const struct last_moment *a = left;
    const struct last_moment *b = right;
    const struct process *of_a = a->thread->process;
    const struct process *of_b = b->thread->process;
    return order_descending(of_a->crash != NULL, of_b->crash != NULL)
               ?: order_descending(of_a->fate == FATE_KILLED, of_b->fate == FATE_KILLED)
               ?: order_descending(of_b->index, of_a->index)
               ?: order_descending(last_moment_crash(a) != NULL, last_moment_crash(b) != NULL)
               ?: order_descending(is_on_thread(a->thread), is_on_thread(b->thread))
               ?: order_descending(a->open_calls != NULL, b->open_calls != NULL)
               ?: order_descending(MAX(a->sample.time_ns, 0), MAX(b->sample.time_ns, 0))
               ?: order_descending(b->thread->index, a->thread->index);
}

void last_moments_rank(GArray *moments, const struct scope *scope)
{
    for (guint i = moments->len; i-- > 0;) {
        const struct thread *thread = g_array_index(moments, struct last_moment, i).thread;
        if (!scope_has_thread(scope, thread) || scope->filter.to_ns < thread->end_ns)
            g_array_remove_index_fast(moments, i);
    }
    g_array_sort(moments, compare_moments);
}

void last_moment_append_zones(GString *text, const struct last_moment *moment)
{
    for (guint i = 0; moment->open_calls && i < moment->open_calls->len; i++) {
        const struct pending_call *call =
            &g_array_index(moment->open_calls, struct pending_call, i);
        g_string_append_printf(text, "%s%s ", i > 0 ? " > " : "", call->site->name);
        if (!last_moment_is_undated(moment))
            g_string_append_printf(text, "(%s)", text_duration(call->duration_ns).text);
        else if (call->duration_ns > 0)
            g_string_append_printf(text, "(at least %s)", text_duration(call->duration_ns).text);
        else
            g_string_append(text, "(begun at its last sign of life)");
    }
}

/* What each thread was inside at the end, and how far back the history goes. */
#include "tool/analysis/fibers.h"
#include "tool/analysis/folded.h"
#include "tool/report/text/hangs.h"

enum {
    OVERVIEW_THREADS = 32
};

static const char *const STATE_NAMES[] = {
    [SAMPLE_CPU] = "cpu", [SAMPLE_WAIT] = "wait", [SAMPLE_RUNNABLE] = "runnable"};

static char *span_of(const struct process *process, int64_t from_ns)
{
    return g_strdup_printf("%s %s", from_ns > process->start_ns ? "the last" : "all",
                           text_duration(process->end_ns - from_ns).text);
}

static void print_history(const struct process *process, struct page *page)
{
    g_autofree char *events = span_of(process, process->events_from_ns);
    g_autofree char *samples = span_of(process, process->samples_from_ns);
    if (g_str_equal(events, samples))
        page_print(page, "  ", "The history covers %s.", events);
    else
        page_print(page, "  ", "The history covers %s of zones and markers, and %s of samples.",
                   events, samples);
}

static void print_process(const struct process *process, struct page *page)
{
    g_autofree char *fate = cell_fate(process);
    page_gap(page);
    page_print(page, "", "Last moments of %s (pid %u), which %s", process->name, process->pid,
               fate);
    print_history(process, page);
}

static void print_moment(const struct report *report, const struct last_moment *moment,
                         bool is_deadlocked, struct page *page)
{
    const struct thread *thread = moment->thread;
    g_autoptr(GString) line = g_string_new(thread->name);
    if (thread->tid != 0)
        g_string_append_printf(line, " (tid %u)", thread->tid);
    else if (thread->fiber_status == FIBER_RUNNING && thread->carrier)
        g_string_append_printf(line, " (fiber on %s)", thread->carrier->name);
    else if (thread->fiber_status == FIBER_PARKED)
        g_string_append_printf(line, " (fiber, parked for %s)",
                               text_duration(thread->end_ns - thread->since_ns).text);
    if (thread->is_fiber && thread->fiber_status == FIBER_UNKNOWN)
        g_string_append(line, " (fiber) left no word of its zones");
    else
        g_string_append(line, moment->open_calls ? " was inside " : " was in no zone");
    last_moment_append_zones(line, moment);
    bool has_faulted = last_moment_crash(moment) != NULL;
    if (has_faulted)
        g_string_append(line, ", and took the signal");
    else if (is_deadlocked)
        g_string_append(line, ", and is deadlocked");
    else if (!moment->sample.stack)
        g_string_append(line, ", and has no sample");
    page_print(page, "  ", "%s", line->str);
    if (has_faulted || is_deadlocked || !moment->sample.stack)
        return;
    page_print(page, "    ", "Last stack, sampled %s before the end:",
               text_duration(MAX(thread->end_ns - moment->sample.time_ns, 0)).text);
    print_thread_stack(report, moment->sample.stack, page);
}

/* Children that fail or outlive a recorded command are common, and no news. */
static bool is_shown(const struct report *report, const struct last_moment *moment)
{
    const struct process *process = moment->thread->process;
    return report->detail == DETAIL_FULL || process->fate == FATE_KILLED || process->crash ||
           (process->fate == FATE_RUNNING && process == report->summary->processes->pdata[0]) ||
           (process->fate == FATE_EXITED && moment->open_calls);
}

static void print_moments(const struct report *report, struct page *page)
{
    REPORT_CRASHES.print(report, page);
    g_autoptr(GHashTable) deadlocked = print_deadlocks(report, page);
    const GArray *moments = report->summary->last_moments;
    size_t limit = MAX(report->limit, report->detail == DETAIL_FULL ? 0 : OVERVIEW_THREADS);
    const struct process *process = NULL;
    size_t count = 0;
    for (guint i = 0; i < moments->len; i++) {
        const struct last_moment *moment = &g_array_index(moments, struct last_moment, i);
        if (!is_shown(report, moment) || count++ >= limit)
            continue;
        if (moment->thread->process != process)
            print_process(process = moment->thread->process, page);
        print_moment(report, moment, g_hash_table_contains(deadlocked, moment->thread), page);
    }
    if (count == 0)
        section_begin(report, page, "Last moments", 0);
    if (count > limit)
        page_print(page, "  ", "… and %s more (--limit)", text_count(count - limit).text);
}

static void write_sample(const struct last_moment *moment, struct json *json)
{
    if (!moment->sample.stack) {
        json_put_null(json, "last_sample");
        return;
    }
    g_autoptr(GString) folded = g_string_new(NULL);
    folded_append(folded, moment->sample.stack);
    json_put_object(json, "last_sample");
    json_put_int(json, "time_ns", moment->sample.time_ns);
    json_put_string(json, "state", STATE_NAMES[moment->sample.state]);
    json_put_string(json, "stack", folded->str);
    json_end_object(json);
}

static void write_moment(const struct last_moment *moment, struct json *json)
{
    json_begin_object(json);
    keys_of_thread(json, moment->thread->process, moment->thread);
    json_put_string(json, "fiber_state", fiber_status_name(moment->thread));
    json_put_array(json, "inside");
    for (guint i = 0; moment->open_calls && i < moment->open_calls->len; i++) {
        const struct open_call *call = &g_array_index(moment->open_calls, struct open_call, i);
        json_begin_object(json);
        json_put_string(json, "name", call->site->name);
        json_put_int(json, "duration_ns", call->duration_ns);
        json_put_bool(json, "at_least", last_moment_is_undated(moment));
        json_end_object(json);
    }
    json_end_array(json);
    write_sample(moment, json);
    json_end_object(json);
}

static void write_moments(const struct report *report, struct json *json)
{
    REPORT_CRASHES.write(report, json);
    const GArray *moments = report->summary->last_moments;
    json_put_array(json, "last_moments");
    for (size_t i = 0; i < MIN(moments->len, report->limit); i++)
        write_moment(&g_array_index(moments, struct last_moment, i), json);
    json_end_array(json);
}

const struct report_section REPORT_LAST_MOMENTS = {SUMMARY_CPU | SUMMARY_ZONES | SUMMARY_HANGS,
                                                   print_moments, write_moments};

/* The threads and fibers, busiest first. */
#include "tool/analysis/fibers.h"
#include "tool/analysis/folded.h"
#include "tool/report/text/section.h"

enum {
    SHOWN_CREATING_FRAMES = 3
};

static const struct column COLUMNS[] = {
    {"Share", COLUMN_NUMBER},
    {"Time", COLUMN_NUMBER},
    {"Samples", COLUMN_NUMBER},
    {"Running", COLUMN_NUMBER},
    {"Parked", COLUMN_NUMBER},
    {"TID", COLUMN_NUMBER},
    {"Process", COLUMN_TEXT},
    {"Thread", COLUMN_TEXT},
    {"Created by", COLUMN_TEXT},
    {"In", COLUMN_TEXT},
    {0},
};

/* "spawn < pool_start < main" */
static char *cell_creating_stack(const struct stack *stack)
{
    GString *text = g_string_new(NULL);
    for (int i = 0; stack && i < SHOWN_CREATING_FRAMES; i++, stack = stack->caller)
        g_string_append_printf(text, "%s%s", i > 0 ? " < " : "", stack->frame->function->name);
    return g_string_free(text, false);
}

/* They cover the fiber's whole life. */
static bool has_fiber_times(const struct summary *summary, const struct thread *thread)
{
    return thread->fiber_status != FIBER_UNKNOWN && !scope_has_window(&summary->scope);
}

static void print_threads(const struct report *report, struct page *page)
{
    const struct summary *summary = report->summary;
    if (summary->threads->len == 1 && report->detail != DETAIL_FULL)
        return;
    size_t shown = section_begin(report, page, "Threads by CPU time", summary->threads->len);
    struct table *table = table_new(COLUMNS);
    for (size_t i = 0; i < shown; i++) {
        const struct thread_cpu *row = &g_array_index(summary->threads, struct thread_cpu, i);
        g_autofree char *tid =
            row->thread->is_fiber ? g_strdup("fiber") : g_strdup_printf("%u", row->thread->tid);
        bool has_times = has_fiber_times(summary, row->thread);
        bool has_origin = row->thread->parent && report->detail == DETAIL_FULL;
        g_autofree char *creation =
            cell_creating_stack(has_origin ? row->thread->creating_stack : NULL);
        TABLE_ADD(table, cell_cpu_share(report, row->sampled_ns).text,
                  row->samples > 0 ? text_duration(row->sampled_ns).text : "-",
                  text_count(row->samples).text,
                  has_times ? text_duration(row->thread->running_ns).text : "",
                  has_times ? text_duration(fiber_parked_ns(row->thread)).text : "", tid,
                  summary->processes->len > 1 ? row->thread->process->name : "", row->thread->name,
                  has_origin ? row->thread->parent->name : "", creation);
    }
    section_end(report, page, table, summary->threads->len);
}

static void write_origin(struct json *json, const struct thread *thread)
{
    json_put_uint_or_null(json, "parent_thread_id", thread->parent != NULL,
                          thread->parent ? thread->parent->id : 0);
    g_autoptr(GString) folded = g_string_new(NULL);
    if (thread->creating_stack)
        folded_append(folded, thread->creating_stack);
    json_put_string(json, "creating_stack", thread->creating_stack ? folded->str : NULL);
}

static void write_threads(const struct report *report, struct json *json)
{
    const struct summary *summary = report->summary;
    json_put_array(json, "threads");
    for (size_t i = 0; i < MIN(summary->threads->len, report->limit); i++) {
        const struct thread_cpu *row = &g_array_index(summary->threads, struct thread_cpu, i);
        json_begin_object(json);
        keys_of_thread(json, row->thread->process, row->thread);
        json_put_int(json, "start_ns", row->thread->start_ns);
        json_put_int(json, "end_ns", row->thread->end_ns);
        json_put_uint(json, "samples", row->samples);
        json_put_uint(json, "sampled_ns", row->sampled_ns);
        json_put_uint_or_null(json, "kernel_ns",
                              !scope_has_window(&summary->scope) && !row->thread->is_fiber,
                              row->thread->cpu_ns);
        write_origin(json, row->thread);
        bool has_times = has_fiber_times(summary, row->thread);
        json_put_bool(json, "fiber", row->thread->is_fiber);
        json_put_uint_or_null(json, "running_ns", has_times, row->thread->running_ns);
        json_put_uint_or_null(json, "parked_ns", has_times, fiber_parked_ns(row->thread));
        json_end_object(json);
    }
    json_end_array(json);
}

const struct report_section REPORT_THREADS = {SUMMARY_CPU, print_threads, write_threads};

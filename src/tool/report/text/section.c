/* What the sections have in common. */
#include "tool/report/text/section.h"

#include "tool/analysis/caveats.h"
#include "tool/analysis/frames.h"
#include "tool/recording/python.h"
#include "tool/recording/read/crashes.h"
#include "tool/report/text/backtrace.h"

#include <string.h>

size_t section_begin(const struct report *report, struct page *page, const char *title,
                     size_t count)
{
    if (count == 0 && report->detail != DETAIL_FULL)
        return 0;
    page_gap(page);
    if (report->detail != DETAIL_SUMMARY)
        page_print(page, "", "%s%s", title, count == 0 ? ": none" : "");
    return MIN(count, report->limit);
}

void section_end(const struct report *report, struct page *page, struct table *table, size_t count)
{
    table_finish(table, page);
    if (count > report->limit && report->detail != DETAIL_SUMMARY)
        page_print(page, "  ", "… and %s more (--limit)", text_count(count - report->limit).text);
}

struct number_text cell_cpu_share(const struct report *report, uint64_t cpu_ns)
{
    struct number_text share = {"-"};
    double percent = cpu_ns > 0 ? 100.0 * cpu_ns / report->summary->cpu->total : 0;
    if (percent >= 0.05)
        snprintf(share.text, sizeof share.text, "%.1f%%", percent);
    else if (percent > 0)
        strcpy(share.text, "<0.1%");
    return share;
}

char *cell_fate(const struct process *process)
{
    switch (process->fate) {
    case FATE_RUNNING:
        return g_strdup("was still running");
    case FATE_EXECED:
        return g_strdup("called exec");
    case FATE_EXITED:
        if (process->exit_status < 0)
            return g_strdup("ended with an unknown status");
        return g_strdup_printf("exited with status %d", process->exit_status);
    case FATE_KILLED:
        break;
    }
    if (process->signal == 0)
        return g_strdup(process->crash ? "crashed" : "crashed or was killed");
    g_autofree char *name = signal_name(process->signal);
    return g_strconcat("died of ", name, NULL);
}

bool is_running_of_note(const struct summary *summary, const struct process *process)
{
    const struct process *first = summary->processes->len > 0 ? summary->processes->pdata[0] : NULL;
    return process->fate == FATE_RUNNING && first && first->fate == FATE_RUNNING;
}

void print_backtrace(const GArray *lines, size_t limit, const char *lead, struct page *page)
{
    for (size_t i = 0; i < MIN(lines->len, limit); i++) {
        g_autofree char *text =
            backtrace_line_text(&g_array_index(lines, struct backtrace_line, i));
        page_print_code(page, lead, text);
    }
    if (lines->len > limit)
        page_print(page, lead, "… (--last-moments shows all)");
}

char *cell_user_place(const struct stack *stack, int callers)
{
    if (!stack)
        return g_strdup("");
    stack = stack_user_frame(stack);
    const struct frame *frame = stack->frame;
    GString *text = g_string_new(frame->function->name);
    if (frame->file && frame->line > 0) {
        g_string_append_printf(text, " (%s:%u)", source_short_name(frame->file), frame->line);
    }
    /* The program's own wrappers of a wait would crowd out what it waits for. */
    for (const char *gap = ""; callers > 0 && (stack = stack_user_caller(stack));) {
        if (frame_only_waits(stack->frame) && stack_user_caller(stack)) {
            gap = " < …";
            continue;
        }
        g_string_append_printf(text, "%s < %s", gap, stack->frame->function->name);
        gap = "";
        callers--;
    }
    return g_string_free(text, false);
}

const char *cell_module(const struct function *function)
{
    return function->module ? function->module->name : "";
}

void keys_of_function(struct json *json, const struct function *function)
{
    json_put_string(json, "function", function->name);
    json_put_string(json, "module", function->module ? function->module->name : NULL);
}

void keys_of_thread(struct json *json, const struct process *process, const struct thread *thread)
{
    json_put_uint(json, "pid", process->pid);
    json_put_string(json, "process", process->name);
    json_put_string(json, "thread", thread ? thread->name : NULL);
    if (thread) {
        json_put_uint(json, "thread_id", thread->id);
        json_put_uint_or_null(json, "tid", !thread->is_fiber, thread->tid);
    } else {
        json_put_null(json, "thread_id");
        json_put_null(json, "tid");
    }
}

void put_caveats(struct json *json, const char *key, const GArray *caveats)
{
    json_put_array(json, key);
    for (guint i = 0; i < caveats->len; i++) {
        const struct caveat *caveat = &g_array_index(caveats, struct caveat, i);
        json_begin_object(json);
        json_put_string(json, "kind", caveat->kind);
        json_put_string(json, "text", caveat->text);
        json_end_object(json);
    }
    json_end_array(json);
}

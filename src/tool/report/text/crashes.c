/* The fault of each process that crashed: the signal, and the faulting thread's own stack. */
#include "tool/analysis/backtrace.h"
#include "tool/analysis/folded.h"
#include "tool/report/text/section.h"

#include <inttypes.h>

enum {
    OVERVIEW_LINES = 24,
    REGISTERS_IN_A_ROW = 3,
};

static GPtrArray *crashes_in_scope(const struct summary *summary)
{
    GPtrArray *crashes = g_ptr_array_new();
    for (guint i = 0; i < summary->processes->len; i++) {
        const struct process *process = summary->processes->pdata[i];
        for (const struct crash *crash = process->crash; crash; crash = crash->next) {
            if (scope_has_crash(&summary->scope, crash))
                g_ptr_array_add(crashes, (void *)crash);
        }
    }
    return crashes;
}

static void print_registers(const struct crash *crash, struct page *page)
{
    g_autoptr(GString) row = g_string_new(NULL);
    if (crash->register_count > 0)
        page_print(page, "  ", "Registers:");
    for (uint32_t i = 0; i < crash->register_count; i++) {
        g_string_append_printf(row, "%s%-3s 0x%016" PRIx64, row->len > 0 ? "  " : "",
                               crash->registers[i].name, crash->registers[i].value);
        if ((i + 1) % REGISTERS_IN_A_ROW == 0 || i + 1 == crash->register_count) {
            page_print(page, "    ", "%s", row->str);
            g_string_truncate(row, 0);
        }
    }
}

static void print_crash(const struct report *report, const struct crash *crash, struct page *page)
{
    const struct process *process = crash->process;
    g_autofree char *summary = crash_summary(crash);
    page_gap(page);
    page_print(page, "", "%s of %s (pid %u): %s",
               crash == process->crash ? "Crash" : "Another fault", process->name, process->pid,
               summary);
    if (report->detail == DETAIL_SUMMARY)
        return;
    page_print(page, "  ", "Thread %s (tid %u) took the signal, with the code %s, in:",
               crash->thread ? crash->thread->name : "?", crash->tid, crash->code);
    g_autoptr(GArray) lines = backtrace_of_crash(crash);
    print_backtrace(lines, report->detail == DETAIL_FULL ? SIZE_MAX : OVERVIEW_LINES, "    ", page);
    if (crash->was_handled) {
        g_autofree char *fate = cell_fate(process);
        page_print(page, "  ", "The program's own handler ran and did not recover: the process %s.",
                   fate);
    }
    if (report->detail == DETAIL_FULL)
        print_registers(crash, page);
}

static void print_crashes(const struct report *report, struct page *page)
{
    g_autoptr(GPtrArray) crashes = crashes_in_scope(report->summary);
    for (size_t i = 0; i < MIN(crashes->len, report->limit); i++)
        print_crash(report, crashes->pdata[i], page);
    if (crashes->len > report->limit)
        page_print(page, "", "… and %s more crashes (--limit)",
                   text_count(crashes->len - report->limit).text);
}

/* As text, since many readers of JSON round a number of 64 bits. */
static void put_hexadecimal(struct json *json, const char *key, bool is_known, uint64_t value)
{
    g_autofree char *text = is_known ? g_strdup_printf("0x%" PRIx64, value) : NULL;
    json_put_string(json, key, text);
}

static void write_crash(const struct crash *crash, struct json *json)
{
    g_autofree char *summary = crash_summary(crash);
    g_autoptr(GString) folded = g_string_new(NULL);
    folded_append(folded, crash->stack);
    json_begin_object(json);
    keys_of_thread(json, crash->process, crash->thread);
    json_put_int(json, "time_ns", crash->time_ns);
    json_put_string(json, "summary", summary);
    json_put_string(json, "signal", crash->signal_name);
    json_put_string(json, "code", crash->code);
    json_put_string(json, "cause", crash->cause);
    put_hexadecimal(json, "address", crash->has_address, crash->address);
    json_put_uint_or_null(json, "sender_pid", crash->has_sender, crash->sender_pid);
    json_put_uint_or_null(json, "sender_uid", crash->has_sender, crash->sender_uid);
    json_put_string(json, "message", crash->message);
    json_put_string(json, "exception", crash->exception);
    json_put_bool(json, "stack_overflow", crash->is_stack_overflow);
    json_put_bool(json, "handled", crash->was_handled);
    keys_of_function(json, crash_culprit(crash)->function);
    json_put_string(json, "stack", folded->str);
    json_put_uint(json, "frames_left_out", crash->gap_frames);
    json_put_object(json, "registers");
    for (uint32_t i = 0; i < crash->register_count; i++)
        put_hexadecimal(json, crash->registers[i].name, true, crash->registers[i].value);
    json_end_object(json);
    json_end_object(json);
}

static void write_crashes(const struct report *report, struct json *json)
{
    g_autoptr(GPtrArray) crashes = crashes_in_scope(report->summary);
    json_put_array(json, "crashes");
    for (size_t i = 0; i < MIN(crashes->len, report->limit); i++)
        write_crash(crashes->pdata[i], json);
    json_end_array(json);
}

const struct report_section REPORT_CRASHES = {0, print_crashes, write_crashes};

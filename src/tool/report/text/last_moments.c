/* The sections on how a recording ended: snapshot triggers, crashes and each thread's last
 * moments. */
#include "tool/report/text/last_moments.h"

#include "tool/analysis/fibers.h"
#include "tool/analysis/frames.h"
#include "tool/recording/read/crashes.h"
#include "tool/report/text/backtrace.h"
#include "tool/report/text/hangs.h"

#include <inttypes.h>
#include <string.h>

/* What made a process write a snapshot, and the time that it covers. */

static const char *const TRIGGER_NAMES[] = {
    [TRIGGER_UNKNOWN] = "unknown", [TRIGGER_CALL] = "call",     [TRIGGER_EXIT] = "exit",
    [TRIGGER_SIGNAL] = "signal",   [TRIGGER_BUDGET] = "budget",
};

static bool is_trigger_shown(const struct report *report, const struct trigger *trigger)
{
    const bool *chosen = report->summary->scope.processes;
    return !chosen || chosen[trigger->process->index];
}

static char *describe_trigger(const struct trigger *trigger)
{
    switch (trigger->kind) {
    case TRIGGER_CALL:
        if (*trigger->reason)
            return g_strdup_printf("tacho_snapshot(\"%s\") was called", trigger->reason);
        return g_strdup("tacho_snapshot() was called");
    case TRIGGER_EXIT:
        return g_strdup("the program exited");
    case TRIGGER_SIGNAL: {
        g_autofree char *name = signal_name(trigger->signal);
        return g_strconcat(name, " arrived", NULL);
    }
    case TRIGGER_BUDGET:
        return g_strdup_printf("%s%s passed its budget of %s", trigger->site->name,
                               trigger->was_running ? ", still running," : "",
                               text_duration(trigger->budget_ns).text);
    case TRIGGER_UNKNOWN:
        break;
    }
    return g_strdup("something that this version does not know happened");
}

static void print_trigger(const struct trigger *trigger, struct page *page)
{
    g_autofree char *cause = describe_trigger(trigger);
    page_print(page, "", "Snapshot: %s%s%s at %s", cause, trigger->thread ? " on thread " : "",
               trigger->thread ? trigger->thread->name : "", text_duration(trigger->time_ns).text);
    page_print(page, "  ", "It covers up to %s before that and %s after.",
               text_duration(MAX(trigger->time_ns - trigger->from_ns, 0)).text,
               text_duration(MAX(trigger->to_ns - trigger->time_ns, 0)).text);
    if (trigger->skipped > 0)
        page_print(page, "  ", "%s other trigger%s got no snapshot of %s own (snapshot_interval=).",
                   text_count(trigger->skipped).text, trigger->skipped == 1 ? "" : "s",
                   trigger->skipped == 1 ? "its" : "their");
}

static void print_triggers(const struct report *report, struct page *page)
{
    const GPtrArray *triggers = report->summary->recording->triggers;
    for (guint i = 0; i < triggers->len; i++) {
        if (is_trigger_shown(report, triggers->pdata[i]))
            print_trigger(triggers->pdata[i], page);
    }
}

static void write_trigger(const struct trigger *trigger, struct json *json)
{
    json_begin_object(json);
    json_put_string(json, "trigger", TRIGGER_NAMES[trigger->kind]);
    keys_of_thread(json, trigger->process, trigger->thread);
    json_put_int(json, "time_ns", trigger->time_ns);
    json_put_int(json, "from_ns", trigger->from_ns);
    json_put_int(json, "to_ns", trigger->to_ns);
    json_put_uint(json, "skipped_triggers", trigger->skipped);
    if (trigger->kind == TRIGGER_CALL)
        json_put_string(json, "reason", trigger->reason);
    if (trigger->kind == TRIGGER_SIGNAL)
        json_put_int(json, "signal", trigger->signal);
    if (trigger->kind == TRIGGER_BUDGET) {
        json_put_string(json, "zone", trigger->site->name);
        json_put_int(json, "zone_start_ns", trigger->zone_start_ns);
        json_put_uint(json, "budget_ns", trigger->budget_ns);
        json_put_bool(json, "was_running", trigger->was_running);
    }
    json_end_object(json);
}

static void write_triggers(const struct report *report, struct json *json)
{
    const GPtrArray *triggers = report->summary->recording->triggers;
    json_put_array(json, "snapshots");
    for (guint i = 0; i < triggers->len; i++) {
        if (is_trigger_shown(report, triggers->pdata[i]))
            write_trigger(triggers->pdata[i], json);
    }
    json_end_array(json);
}

const struct report_section REPORT_TRIGGERS = {0, print_triggers, write_triggers};

/* The fault of each process that crashed: the signal, and the faulting thread's own stack. */

enum {
    OVERVIEW_LINES = 24,
    REGISTERS_IN_A_ROW = 3,
};

GPtrArray *crashes_in_scope(const struct summary *summary)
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

char *crash_words_title(const struct crash *crash)
{
    const struct process *process = crash->process;
    g_autofree char *summary = crash_summary(crash);
    return g_strdup_printf("%s of %s (pid %u): %s",
                           crash == process->crash ? "Crash" : "Another fault", process->title,
                           process->pid, summary);
}

char *crash_words_thread(const struct crash *crash)
{
    return g_strdup_printf("Thread %s (tid %u) took the signal, with the code %s, in:",
                           crash->thread ? crash->thread->name : "?", crash->tid, crash->code);
}

char *crash_words_handler(const struct crash *crash)
{
    g_autofree char *fate = cell_fate(crash->process);
    return crash->was_handled
               ? g_strdup_printf(
                     "The program's own handler ran and did not recover: the process %s.", fate)
               : NULL;
}

static void print_crash(const struct report *report, const struct crash *crash, struct page *page)
{
    page_gap(page);
    page_print_taken(page, "", crash_words_title(crash));
    if (report->detail == DETAIL_SUMMARY)
        return;
    page_print_taken(page, "  ", crash_words_thread(crash));
    g_autoptr(GArray) lines = backtrace_of_crash(crash);
    print_backtrace(lines, report->detail == DETAIL_FULL ? SIZE_MAX : OVERVIEW_LINES, "    ", page);
    page_print_taken(page, "  ", crash_words_handler(crash));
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

/* What each thread was inside at the end, and how far back the history goes. */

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

char *moments_words_history(const struct process *process)
{
    g_autofree char *events = span_of(process, process->events_from_ns);
    g_autofree char *samples = span_of(process, process->samples_from_ns);
    if (g_str_equal(events, samples))
        return g_strdup_printf("The history covers %s.", events);
    return g_strdup_printf("The history covers %s of zones and markers, and %s of samples.", events,
                           samples);
}

char *moments_words_title(const struct process *process)
{
    g_autofree char *fate = cell_fate(process);
    return g_strdup_printf("Last moments of %s (pid %u), which %s", process->title, process->pid,
                           fate);
}

static void print_process(const struct process *process, struct page *page)
{
    page_gap(page);
    page_print_taken(page, "", moments_words_title(process));
    page_print_taken(page, "  ", moments_words_history(process));
}

char *moment_words(const struct last_moment *moment, bool is_deadlocked)
{
    const struct thread *thread = moment->thread;
    GString *line = g_string_new(thread->name);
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
    if (last_moment_crash(moment))
        g_string_append(line, ", and took the signal");
    else if (is_deadlocked)
        g_string_append(line, ", and is deadlocked");
    else if (!moment->sample.stack)
        g_string_append(line, ", and has no sample");
    return g_string_free(line, false);
}

char *moment_words_age(const struct last_moment *moment)
{
    int64_t age_ns = MAX(moment->thread->end_ns - moment->sample.time_ns, 0);
    return g_strdup_printf("sampled %s before the end", text_duration(age_ns).text);
}

static void print_moment(const struct report *report, const struct last_moment *moment,
                         bool is_deadlocked, struct page *page)
{
    page_print_taken(page, "  ", moment_words(moment, is_deadlocked));
    if (last_moment_crash(moment) || is_deadlocked || !moment->sample.stack)
        return;
    g_autofree char *age = moment_words_age(moment);
    page_print(page, "    ", "Last stack, %s:", age);
    print_thread_stack(report, moment->sample.stack, page);
}

/* Children that fail or outlive a recorded command are common, and not worth showing. */
bool is_moment_shown(const struct report *report, const struct last_moment *moment)
{
    const struct process *process = moment->thread->process;
    return report->detail == DETAIL_FULL || process->fate == FATE_KILLED || process->crash ||
           is_running_of_note(report->summary, process) ||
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
        if (!is_moment_shown(report, moment) || count++ >= limit)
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
        const struct pending_call *call =
            &g_array_index(moment->open_calls, struct pending_call, i);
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

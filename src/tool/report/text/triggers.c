/* What made a process write a snapshot, and the time that it covers. */
#include "tool/recording/read/crashes.h"
#include "tool/report/text/section.h"

#include <string.h>

static const char *const KIND_NAMES[] = {
    [TRIGGER_UNKNOWN] = "unknown", [TRIGGER_CALL] = "call",     [TRIGGER_EXIT] = "exit",
    [TRIGGER_SIGNAL] = "signal",   [TRIGGER_BUDGET] = "budget",
};

static bool is_shown(const struct report *report, const struct trigger *trigger)
{
    const bool *chosen = report->summary->scope.processes;
    return !chosen || chosen[trigger->process->index];
}

static char *describe(const struct trigger *trigger)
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
    g_autofree char *cause = describe(trigger);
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
        if (is_shown(report, triggers->pdata[i]))
            print_trigger(triggers->pdata[i], page);
    }
}

static void write_trigger(const struct trigger *trigger, struct json *json)
{
    json_begin_object(json);
    json_put_string(json, "trigger", KIND_NAMES[trigger->kind]);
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
        if (is_shown(report, triggers->pdata[i]))
            write_trigger(triggers->pdata[i], json);
    }
    json_end_array(json);
}

const struct report_section REPORT_TRIGGERS = {0, print_triggers, write_triggers};

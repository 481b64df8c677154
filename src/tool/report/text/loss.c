/* The end of every report: what was lost, what could not be recorded, and the caveats. */
#include "tool/analysis/caveats.h"
#include "tool/analysis/loss_text.h"
#include "tool/report/text/section.h"

enum {
    SUMMARY_NOTICES = 5
};

static const struct column COLUMNS[] = {
    {"Records", COLUMN_NUMBER},  {"Latest", COLUMN_NUMBER},
    {"Found at", COLUMN_NUMBER}, {"Cause", COLUMN_TEXT},
    {"PID", COLUMN_NUMBER},      {"TID", COLUMN_NUMBER},
    {"Thread", COLUMN_TEXT},     {0},
};

static const struct loss_step *step_latest(const struct loss *loss)
{
    return &loss->steps[loss->step_count - 1];
}

static void print_loss_by_thread(const struct report *report, struct page *page)
{
    const GPtrArray *losses = report->summary->losses;
    if (losses->len == 0)
        return;
    size_t shown = section_begin(report, page, "Loss by thread", losses->len);
    struct table *table = table_new(COLUMNS);
    for (size_t i = 0; i < shown; i++) {
        const struct loss *loss = losses->pdata[i];
        g_autofree char *pid = g_strdup_printf("%u", loss->process->pid);
        g_autofree char *tid = loss->thread ? g_strdup_printf("%u", loss->thread->tid) : NULL;
        TABLE_ADD(table, text_count(loss->records).text,
                  text_count(step_latest(loss)->records).text,
                  text_duration(step_latest(loss)->time_ns).text, loss_cause_name(loss->cause), pid,
                  tid ?: "-", loss->thread ? loss->thread->name : "(other threads)");
    }
    section_end(report, page, table, losses->len);
}

static void print_loss_by_cause(const struct summary *summary, struct page *page)
{
    g_autoptr(GPtrArray) texts = loss_describe_by_cause(summary->recording, &summary->scope);
    for (guint i = 0; i < texts->len; i++) {
        const char *text = texts->pdata[i];
        page_print(page, "Loss: ", "%s.", text);
    }
}

static void print_notices(const struct report *report, struct page *page)
{
    const GPtrArray *notices = report->summary->recording->notices;
    guint shown = MIN(notices->len, report->detail == DETAIL_SUMMARY ? SUMMARY_NOTICES : G_MAXUINT);
    for (guint i = 0; i < shown; i++)
        page_print(page, "Note: ", "%s", (const char *)notices->pdata[i]);
    if (shown < notices->len)
        page_print(page, "Note: ", "`tacho report` shows %u more.", notices->len - shown);
}

static void print_notes(const struct report *report, struct page *page)
{
    const struct summary *summary = report->summary;
    g_autoptr(GArray) caveats = caveats_find(summary);
    bool has_notices = summary->recording->notices->len > 0;
    bool is_summary = report->detail == DETAIL_SUMMARY;
    if (is_summary && summary->losses->len == 0 && !has_notices && caveats->len == 0)
        return;

    page_gap(page);
    print_loss_by_cause(summary, page);
    /* A notice can be about damage to the file, which no count of loss knows of. */
    if (summary->losses->len == 0 && !is_summary)
        page_print(page, "Loss: ", has_notices ? "none counted, but see below." : "nothing lost.");
    print_notices(report, page);
    for (guint i = 0; i < caveats->len; i++)
        page_print(page, "Note: ", "%s", g_array_index(caveats, struct caveat, i).text);
}

static void write_loss(const GPtrArray *losses, struct json *json)
{
    json_put_array(json, "loss");
    for (guint i = 0; i < losses->len; i++) {
        const struct loss *loss = losses->pdata[i];
        json_begin_object(json);
        keys_of_thread(json, loss->process, loss->thread);
        json_put_string(json, "cause", loss_cause_name(loss->cause));
        json_put_uint(json, "records", loss->records);
        json_put_uint(json, "latest_records", step_latest(loss)->records);
        json_put_int(json, "latest_ns", step_latest(loss)->time_ns);
        json_put_string(json, "advice", loss_advice(loss->cause, loss->process));
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_notes(const struct report *report, struct json *json)
{
    const GPtrArray *notices = report->summary->recording->notices;
    write_loss(report->summary->losses, json);
    json_put_array(json, "notices");
    for (guint i = 0; i < notices->len; i++)
        json_string(json, notices->pdata[i]);
    json_end_array(json);
    g_autoptr(GArray) caveats = caveats_find(report->summary);
    put_caveats(json, "caveats", caveats);
}

/* The notes already list loss by thread in JSON. */
const struct report_section REPORT_LOSS = {0, print_loss_by_thread, NULL};
const struct report_section REPORT_NOTES = {0, print_notes, write_notes};

/* The data of the page of one recording. Its size is bounded, whatever the recording's. */
#include "tool/report/html/html.h"

#include "tool/analysis/scope.h"
#include "tool/report/html/ending.h"
#include "tool/report/html/findings.h"
#include "tool/report/html/latency.h"
#include "tool/report/html/page.h"
#include "tool/report/html/source.h"
#include "tool/report/html/timeline/timeline.h"
#include "tool/report/html/views.h"
#include "tool/report/text/section.h"
#include "tool/util/json.h"

enum {
    MAX_ROWS = 100
};

static void put_summary(struct json *json, const struct summary *summary)
{
    static const struct report_section *const VIEWS[] = {
        &REPORT_HEADER, &REPORT_PROCESSES, &REPORT_FUNCTIONS, &REPORT_ZONES, &REPORT_NOTES};
    struct report report = {.summary = summary, .detail = DETAIL_FULL, .limit = MAX_ROWS};
    json_put_object(json, "report");
    for (size_t i = 0; i < G_N_ELEMENTS(VIEWS); i++)
        VIEWS[i]->write(&report, json);
    json_put_uint(json, "process_count",
                  summary->recording->summed_processes ?: summary->processes->len);
    json_put_uint_or_null(json, "thread_count", summary->recording->summed_processes == 0,
                          summary->threads->len);
    json_put_bool(json, "filtered",
                  summary->scope.processes || !scope_is_whole_processes(&summary->scope));
    json_end_object(json);
}

bool html_save_report(struct recording *recording, const struct scope *scope, const char *name,
                      const struct source_request *source, const char *path, GError **error)
{
    struct html_page *page = html_page_open(path, error);
    if (!page)
        return false;
    recording_set_stack_room(recording, STACK_ROOM_SMALL);
    json_put_string(page->json, "name", name);
    html_put_findings(page, recording, scope);
    struct summary *summary = summary_new(recording, scope,
                                          SUMMARY_CPU | SUMMARY_WALL | SUMMARY_LOCKS_AND_IO |
                                              SUMMARY_ZONES | SUMMARY_HEAP | SUMMARY_HANGS,
                                          error);
    bool is_whole = summary && html_put_views(page, recording, summary, error) &&
                    html_put_source(page, recording, summary, source, error) &&
                    html_put_latencies(page, recording, summary, error);
    if (is_whole) {
        put_summary(page->json, summary);
        html_put_ending(page, summary);
        html_put_spotlights(page->json, page->spotlights);
    }
    g_clear_pointer(&summary, summary_free);
    is_whole = is_whole && html_put_timeline(page, recording, scope, error);
    return html_page_close(page, is_whole, error);
}

/* The summary is a report of the first few rows, without headings. */
#include "tool/report/text/run_summary.h"

#include "tool/report/text/section.h"

enum {
    FUNCTION_ROWS = 6,
    ZONE_ROWS = 4
};

bool run_summary_print(FILE *stream, struct recording *recording, GError **error)
{
    unsigned parts = SUMMARY_CPU | SUMMARY_ZONES | SUMMARY_HANGS;
    struct summary *summary = summary_new(recording, &SCOPE_ALL, parts, error);
    if (!summary)
        return false;
    struct page page = page_open(stream);
    struct report report = {.summary = summary, .detail = DETAIL_SUMMARY, .limit = FUNCTION_ROWS};
    REPORT_HEADER.print(&report, &page);
    REPORT_CRASHES.print(&report, &page);
    REPORT_HANGS.print(&report, &page);
    REPORT_FUNCTIONS.print(&report, &page);
    report.limit = ZONE_ROWS;
    REPORT_ZONES.print(&report, &page);
    REPORT_NOTES.print(&report, &page);
    summary_free(summary);
    return true;
}

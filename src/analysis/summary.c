/* The summary is a report of the first few rows, without headings. */
#include "analysis/summary.h"

#include "analysis/view/view.h"

enum {
    FUNCTION_ROWS = 6,
    ZONE_ROWS = 4
};

bool summary_print(FILE *stream, struct recording *recording, GError **error)
{
    unsigned parts = SURVEY_CPU | SURVEY_ZONES | SURVEY_HANGS;
    struct survey *survey = survey_new(recording, &SCOPE_ALL, parts, error);
    if (!survey)
        return false;
    struct page page = page_open(stream);
    struct report report = {.survey = survey, .detail = DETAIL_SUMMARY, .limit = FUNCTION_ROWS};
    VIEW_HEADER.print(&report, &page);
    VIEW_CRASHES.print(&report, &page);
    VIEW_HANGS.print(&report, &page);
    VIEW_FUNCTIONS.print(&report, &page);
    report.limit = ZONE_ROWS;
    VIEW_ZONES.print(&report, &page);
    VIEW_NOTES.print(&report, &page);
    survey_free(survey);
    return true;
}

/* The source of hot functions, with the CPU time of each line. */
#pragma once

#include "tool/analysis/summary.h"
#include "tool/report/html/page.h"

struct source_request {
    const char *function;           /* as the user typed it; NULL for the hot ones */
    const char *const *directories; /* ends with NULL */
};

/* Source is private, so with a NULL request no file is read. */
bool html_put_source(struct html_page *page, struct recording *recording,
                     const struct summary *summary, const struct source_request *request,
                     GError **error);

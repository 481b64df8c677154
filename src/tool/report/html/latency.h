/* A histogram for each of the longest zones and interval markers, with the stacks of the instances
 * in each of its bars, and timelines of the slowest. */
#pragma once

#include "tool/analysis/summary.h"
#include "tool/report/html/page.h"

/* The summary needs SUMMARY_WALL. */
bool html_put_latencies(struct html_page *page, struct recording *recording,
                        const struct summary *summary, GError **error);

/* For each of the longest zones and interval markers: a histogram with the stacks of each bar,
 * latency over time, and spotlights of the slowest instances. */
#pragma once

#include "tool/analysis/summary.h"
#include "tool/report/html/page.h"

/* The summary needs SUMMARY_WALL. */
bool html_put_latencies(struct html_page *page, struct recording *recording,
                        const struct summary *summary, GError **error);

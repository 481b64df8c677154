/* A histogram for each of the longest zones and interval markers, with the stacks of the instances
 * in each of its bars, and timelines of the slowest. */
#pragma once

#include "analysis/survey.h"
#include "export/html/page.h"

/* The survey needs SURVEY_WALL. */
bool html_put_latencies(struct html_page *page, struct recording *recording,
                        const struct survey *survey, GError **error);

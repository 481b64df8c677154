/* The flame graph and the table of each view of the stacks. */
#pragma once

#include "tool/analysis/summary.h"
#include "tool/report/html/page.h"

bool html_put_views(struct html_page *page, struct recording *recording,
                    const struct summary *summary, GError **error);

/* What `tacho why` finds, in its words. */
#pragma once

#include "tool/analysis/scope.h"
#include "tool/report/html/page.h"

void html_put_findings(struct html_page *page, struct recording *recording,
                       const struct scope *scope);

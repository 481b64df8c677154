/* The data of the page's timeline, which web/src/timeline/unpack.js unpacks.
 *
 * One pass counts, one takes what is kept, and if that is not all, one merges the rest.
 */
#pragma once

#include "tool/analysis/scope.h"
#include "tool/report/html/page.h"

/* Call it last: it takes the room that the page has left, and keeps its detail around the
 * spotlights that there are by then. */
bool html_put_timeline(struct html_page *page, struct recording *recording,
                       const struct scope *scope, GError **error);

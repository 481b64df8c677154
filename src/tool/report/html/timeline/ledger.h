/* What the script needs for the exact figures of a selection: the charges that are kept, and sums
 * of the zones and charges that are not.
 *
 * Sums are by thread and by position on a grid. The time k × step has position 2k, and the times
 * between it and the next have 2k + 1, so a selection from one line of the grid to another has all
 * of a sum or none. When there are too many sums the step doubles, and at last threads are pooled.
 */
#pragma once

#include "tool/report/html/page.h"
#include "tool/report/html/timeline/pack.h"
#include "tool/report/html/timeline/plan.h"

struct ledger *ledger_new(struct plan *plan, struct html_page *page);
void ledger_free(struct ledger *ledger);

/* Take a charge that is kept, and one that is not. */
void ledger_keep_charge(struct ledger *ledger, const struct lane *lane, const struct item *item);
void ledger_sum_charge(struct ledger *ledger, const struct lane *lane, const struct item *item);

void ledger_sum_zone(struct ledger *ledger, const struct lane *lane, const struct item *item,
                     uint32_t label);

void ledger_pack(struct ledger *ledger, struct pack *pack);

/* How a selection is widened, as a sentence. NULL if it is not. Free it with g_free(). */
char *ledger_note_new(const struct ledger *ledger);

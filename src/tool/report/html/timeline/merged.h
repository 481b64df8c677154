/* Merges the items that are not kept into boxes that say how many they were, and how much of the
 * box they fill.
 *
 * The edges of kept boxes and of windows cut a track into segments. A merged box stays within one,
 * so merged zones nest in the kept ones as their items did.
 */
#pragma once

#include "tool/report/html/timeline/boxes.h"

/* `boxes` has all that is kept. */
struct merger *merger_new(const struct plan *plan, struct boxes *boxes);

/* Takes what boxes_add() does. Returns false once there are too many boxes for the budget. */
bool merger_add(struct merger *merger, const struct lane *lane, const struct item *item);

/* Adds the boxes, and frees the merger. */
void merger_finish(struct merger *merger);

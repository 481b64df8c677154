/* Makes one row of a thread's states, which overlap as they are recorded.
 *
 * Waits have their own times. A CPU sample has only a weight, and that time was spent since the
 * sample before, where the thread did not wait. Time of which nothing is known gets no box.
 */
#pragma once

#include "tool/report/html/timeline/boxes.h"

/* Replaces the lane's states by boxes that do not overlap. */
void states_settle(struct boxes *boxes, const struct plan *plan, const struct lane *lane);

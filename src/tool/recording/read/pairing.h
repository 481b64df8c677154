/* Joins the starts and ends of markers: an end takes the latest start of its name and target.
 *
 * One thread's records arrive in the order it made them, so its own halves pair at once and only
 * open starts take memory. Different threads' records arrive in no order, so halves that cross
 * threads wait for the end of the recording and pair by time.
 */
#pragma once

#include "tool/recording/read/pool.h"

struct pairing;

struct pairing *pairing_new(struct pool *pool,
                            void (*give)(void *state, const struct marker_event *marker),
                            void *state);

/* Takes a marker that is MARKER_UNENDED or MARKER_UNSTARTED. `is_own`: its target made it. */
void pairing_add(struct pairing *pairing, const struct marker_event *half, bool is_own);

/* Records of the thread were lost here, so a later end may belong to a start that is missing. */
void pairing_break(struct pairing *pairing, const struct thread *thread);

/* Gives all that is left, and frees the pairing. */
void pairing_finish(struct pairing *pairing);

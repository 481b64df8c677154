/* Pairs the starts and ends of markers, however many are open, in bounded memory. */
#pragma once

#include "tool/recording/read/pool.h"
#include "tool/util/error.h"

struct pairing;

typedef void marker_taker(void *state, const struct marker_event *marker);

/* `give` gets the intervals, and the halves that found no partner. The pairing takes about four
 * times `memory_bytes` at most, and scratch files for the rest. */
struct pairing *pairing_new(struct pool *pool, size_t memory_bytes, marker_taker *give,
                            void *state);

/* Takes a marker that is MARKER_UNENDED or MARKER_UNSTARTED. `member` tells apart the threads that
 * were folded into its target, and is otherwise 0. `is_own`: its target made it. */
void pairing_add(struct pairing *pairing, const struct marker_event *marker, uint64_t member,
                 bool is_own);

/* Records of the thread were lost here, so a later end may belong to a start that is missing. */
void pairing_break(struct pairing *pairing, const struct thread *thread);

/* Gives all that is left, and frees the pairing. */
bool pairing_finish(struct pairing *pairing, GError **error);

/* Says where a sample or a wait was, in the program's own terms. */
#pragma once

#include "tool/analysis/why/why.h"

/* Its kind, source, stack and call. The stack of a wait ends where the program called the C
 * library, as that of a timed call does, so that the two can be compared. */
struct why_part part_of_sample(const struct sample_event *sample);

/* A sampled wait's ends are known only to a sampling period, so one that lay just outside an
 * instance of `site` can reach into it. Its stack tells. */
bool wait_is_stray(const struct stack *stack, bool is_for_events, const struct site *site);

/* The innermost zone that is open inside `outer`, or NULL. `outer` may be NULL. */
const struct site *stack_child_zone(const struct stack *stack, const struct site *outer);

/* `stack` may be a caller of the part's. */
struct why_place place_of(const struct why_part *part, const struct stack *stack);

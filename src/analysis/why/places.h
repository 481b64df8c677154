/* Says where a sample or a wait was, in the program's own terms. */
#pragma once

#include "analysis/why/why.h"

/* Its kind, source, stack and call. The stack of a wait ends where the program called the C
 * library, as that of a timed call does, so that the two can be compared. */
struct why_part part_of_sample(const struct sample_event *sample);

bool stack_is_in_zone(const struct stack *stack, const struct site *zone);

/* The innermost zone that is open inside `outer`, or NULL. `outer` may be NULL. */
const struct site *stack_child_zone(const struct stack *stack, const struct site *outer);

/* `stack` may be a caller of the part's. */
struct why_place place_of(const struct why_part *part, const struct stack *stack);

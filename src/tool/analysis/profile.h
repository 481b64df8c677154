/* Weight by stack: what call trees and rankings of lines are made from.
 *
 * A weight is in whatever unit its owner adds, such as nanoseconds of CPU time. Adding takes the
 * same time however deep the stack is.
 */
#pragma once

#include "tool/recording/read/recording.h"

struct profile {
    const struct recording *recording;
    GArray *weights; /* uint64_t by stack index; stacks past its end have none */
    uint64_t total;
};

struct profile *profile_new(const struct recording *recording);
void profile_free(struct profile *profile);
void profile_add(struct profile *profile, const struct stack *stack, uint64_t weight);

/* The weight of the stacks whose innermost frame is on one line of one function. */
struct line_weight {
    const struct function *function;
    const char *file; /* NULL for the function's code that has no line information */
    uint32_t line;
    uint64_t self;
};

/* An array of struct line_weight, heaviest first. */
GArray *profile_rank_lines(const struct profile *profile);

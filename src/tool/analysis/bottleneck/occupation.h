/* Sums up samples as a few kinds of doing, each with the function that most of it was in. */
#pragma once

#include "tool/analysis/bottleneck/wait_graph.h"

struct occupation {
    enum doing doing;
    uint64_t total_ns;
    const struct stack *stack; /* the program's innermost function with half of that; may be NULL */
};

/* Zeroed, it is empty. */
struct occupation_tally {
    GHashTable *by_stack[DOING_COUNT];
};

void occupation_add(struct occupation_tally *tally, const struct graph_sample *sample,
                    uint64_t weight_ns);

/* Longest first. Empties the tally. */
void occupations_rank(struct occupation_tally *tally, struct occupation ranked[DOING_COUNT]);

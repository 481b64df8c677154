/* Weights by stack. */
#pragma once

#include "tool/analysis/attribution.h"
#include "tool/recording/read/recording.h"

/* Weight by stack: what call trees and rankings of lines are made from.
 *
 * A weight is in whatever unit its owner adds, such as nanoseconds of CPU time. Adding takes the
 * same time however deep the stack is, unless it is a passing one. The tree has a gap for the
 * frames that were not kept, but rankings count them all.
 */

struct profile {
    const struct recording *recording;
    GArray *weights; /* uint64_t by stack index; stacks past its end have none */
    uint64_t total;

    /* Of the passing stacks. */
    uint64_t passing_count;
    GArray *gaps;           /* uint64_t by the index of the kept part plus 1, or 0 without one */
    GArray *passing_leaves; /* uint64_t by frame index */
    GArray *passing_functions;
    struct attributions *passing_attributions;
    GHashTable *namesakes; /* the first function of each name */
};

struct profile *profile_new(const struct recording *recording);
void profile_free(struct profile *profile);
void profile_add(struct profile *profile, const struct stack *stack, uint64_t weight);

/* A profile of CPU time, and where its samples came from. */
struct profile_source {
    struct recording *recording;
    const struct filter *filter;
    const struct profile *profile; /* of the CPU samples that pass the filter */
};

typedef void stack_taker(void *state, const struct stack *stack, uint64_t weight);

/* Gives every stack whole, perhaps in several parts of its weight. It reads the recording again if
 * the profile lacks frames, and returns false if that fails. */
bool profile_visit(const struct profile_source *source, stack_taker *take, void *state,
                   GError **error);

/* As attributions_sum(). */
GArray *profile_sum_attributions(const struct profile *profile, unsigned fields);

/* What the passing frames of stacks add to a function's weight. */
struct passing_weight {
    uint64_t self;
    uint64_t total;
    uint64_t total_of_name; /* where it is the outermost of its name */
    uint32_t namesake;      /* the first function of its name */
    uint64_t seen_in;       /* the number of the latest stack that had it */
    uint64_t name_seen_in;
};

/* By function index, for all that the recording has so far. */
struct passing_weight *profile_passing_weights(const struct profile *profile);

/* Arrays of uint64_t that grow as needed. */

static inline GArray *weights_new(void)
{
    return g_array_new(false, true, sizeof(uint64_t));
}

static inline void weights_add(GArray *weights, uint32_t index, uint64_t weight)
{
    if (index >= weights->len)
        g_array_set_size(weights, index + 1);
    g_array_index(weights, uint64_t, index) += weight;
}

static inline uint64_t weights_at(const GArray *weights, uint32_t index)
{
    return index < weights->len ? g_array_index(weights, uint64_t, index) : 0;
}

/* Equal for functions that count as one across builds: native ones of one name, and interpreted
 * ones whose files have one name too. Free it with g_free(). */
char *function_namesake_key(const struct function *function);

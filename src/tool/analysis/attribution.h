/* Attributes the time in library code to the program's own, which is what a user can change. */
#pragma once

#include "tool/recording/model.h"

/* A zone's label gives its weight to the code that opened it. */
static inline const struct stack *stack_skip_zones(const struct stack *stack)
{
    while (stack && stack->frame->function->kind == FUNCTION_ZONE)
        stack = stack->caller;
    return stack;
}

/* --hide can leave an inlined frame under another one than it lies in. */
static inline bool frame_is_inlined_in(const struct frame *inner, const struct frame *outer)
{
    return inner->inline_depth > outer->inline_depth && inner->address == outer->address;
}

struct source_place {
    const struct function *function;
    const char *file; /* NULL if unknown */
    uint32_t line;
};

/* Where a stack's weight goes. For one that ends in the user's code, all three places are one. */
struct attribution {
    struct source_place leaf; /* the innermost frame */
    /* The function that the leaf was inlined into, if the leaf is a library's; else the leaf's. It
     * is a library's itself if the user's code called it in the ordinary way. */
    const struct function *host;
    const struct function *inlined; /* the library call in a host of the user's; may be NULL */
    struct source_place user;       /* the user's nearest frame, or else the host's */
    const struct function
        *called; /* the interpreted library function that led on from there; may be NULL */
};

/* Whether any of its weight lies outside the code of `user`. */
static inline bool attribution_is_in_library(const struct attribution *attribution)
{
    return attribution->inlined || attribution->host != attribution->user.function;
}

struct attributions;

struct attributions *attributions_new(void);
void attributions_free(struct attributions *attributions);
void attributions_add(struct attributions *attributions, const struct stack *stack,
                      uint64_t weight);
void attributions_add_all(struct attributions *attributions, const struct attributions *others);

/* The fields of an attribution that a sum tells apart. The others are zero in its key. */
enum attribution_fields {
    BY_LEAF_FUNCTION = 1 << 0,
    BY_LEAF_LINE = 1 << 1,
    BY_HOST = 1 << 2,
    BY_INLINED = 1 << 3, /* and by `called` */
    BY_USER_FUNCTION = 1 << 4,
    BY_USER_LINE = 1 << 5,
};

struct attribution_sum {
    struct attribution key;
    uint64_t weight;
    /* Its heaviest part that is in library code, told apart by all but the leaf. */
    struct attribution part;
    uint64_t part_weight; /* 0 if there is none */
};

/* An array of struct attribution_sum, heaviest first. */
GArray *attributions_sum(const struct attributions *attributions, unsigned fields);

/* An index of such an array, which must outlast it: struct attribution to struct attribution_sum.
 */
GHashTable *attribution_sums_index(const GArray *sums);

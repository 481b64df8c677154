/* The nodes of a recording's stacks, in bounded memory.
 *
 * Every stack is kept until the tree's room is used up. The reader then surveys the whole
 * recording, and from there on only heavy paths are added. So a node is there from the first stack
 * that passes through it, or never, and what is summed at it is exact.
 *
 * The rest of a stack is made of passing nodes, which last until the next stack. What stands for it
 * from then on is its abridgement: outer frames, "[frames left out]", and the innermost frames as
 * far as the program's own.
 */
#pragma once

#include "tool/recording/model.h"

/* A path is kept if it is heavy by any of these. */
enum stack_measure {
    MEASURE_CPU_NS,
    MEASURE_WAIT_NS,
    MEASURE_MARKERS,
    MEASURE_MARKER_NS,
    MEASURE_ALLOCATED_BYTES,
    MEASURE_LIVE_BYTES,
    MEASURE_PEAK_BYTES,
    MEASURE_SHOWN_CPU_NS, /* so that a narrow focus does not compete with all that was recorded */
    MEASURE_COUNT
};

struct stack_weights {
    uint64_t of[MEASURE_COUNT];
};

/* Fills `nodes`, the recording's array. */
struct stack_tree *stack_tree_new(GPtrArray *nodes);
void stack_tree_free(struct stack_tree *tree);

/* See recording_set_stack_room(). */
void stack_tree_set_room(struct stack_tree *tree, uint32_t frames);

typedef const struct stack *stack_pusher(struct stack_tree *tree, const struct stack *caller,
                                         const struct frame *frame);

/* `caller`, which may be NULL, with one more frame. It is kept whatever the room. */
const struct stack *stack_tree_keep(struct stack_tree *tree, const struct stack *caller,
                                    const struct frame *frame);

/* The same, but it may be a passing node. */
const struct stack *stack_tree_push(struct stack_tree *tree, const struct stack *caller,
                                    const struct frame *frame);

/* The same, and it is a passing node. */
const struct stack *stack_tree_pass(struct stack_tree *tree, const struct stack *caller,
                                    const struct frame *frame);

/* The number of passing nodes in use, and the way back to an earlier number. */
uint32_t stack_tree_mark(const struct stack_tree *tree);
void stack_tree_rewind(struct stack_tree *tree, uint32_t mark);

/* A survey gives every stack to stack_tree_weigh(), and adds no node. */
bool stack_tree_lacks_survey(const struct stack_tree *tree);
void stack_tree_begin_survey(struct stack_tree *tree);
bool stack_tree_is_in_survey(const struct stack_tree *tree);
void stack_tree_weigh(struct stack_tree *tree, const struct stack *stack,
                      const struct stack_weights *weights);
void stack_tree_end_survey(struct stack_tree *tree);

/* The kept stack that stands for a passing one. */
const struct stack *stack_tree_abridge(struct stack_tree *tree, const struct stack *whole,
                                       const struct frame *gap);

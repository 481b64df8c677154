/* Makes the stack that a lens shows of a recorded one. Each name is matched once. */
#pragma once

#include "tool/recording/lens.h"
#include "tool/recording/read/stacks.h"

struct shown_stacks;

struct shown_stacks *shown_stacks_new(struct stacks *stacks, const struct lens *lens);
void shown_stacks_free(struct shown_stacks *shown);

/* Without a focus, all stacks are in it. With one, NULL is not. */
bool shown_stacks_has_in_focus(struct shown_stacks *shown, const struct stack *stack);

/* The frame that stands for this one, or NULL if it is hidden. */
const struct frame *shown_stacks_frame(struct shown_stacks *shown, const struct frame *frame);

/* Adds the shown stack to the tree by `push`. Never NULL, unless `stack` is. */
const struct stack *shown_stacks_push(struct shown_stacks *shown, const struct stack *stack,
                                      stack_pusher *push);

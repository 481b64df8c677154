/* Tells a program's own frames from those that only pass its call on. */
#pragma once

#include "store/model.h"

/* The innermost frame of `stack` that is the program's own, or else its root. NULL for NULL. */
const struct stack *stack_skip_plumbing(const struct stack *stack);

/* Tells a program's own frames from those that only pass its call on. */
#pragma once

#include "tool/recording/model.h"

/* Such as std::mutex::lock, or the inline function that _FORTIFY_SOURCE makes of read. */
bool frame_is_plumbing(const struct frame *frame);

/* The innermost frame of `stack` that is the program's own, or else its root. NULL for NULL. */
const struct stack *stack_skip_plumbing(const struct stack *stack);

/* A stack as users see it: which frames are their own, and its folded text. */
#pragma once

#include "tool/recording/ownership.h"

#include <glib.h>

/* Tells a program's own frames from those that only pass its call on. */

/* Whether the frame only passes the program's call on, as std::mutex::lock does, or the inline
 * function that _FORTIFY_SOURCE makes of read. */
bool frame_is_plumbing(const struct frame *frame);

/* The innermost frame of `stack` that is the program's own, or else its root. NULL for NULL. */
const struct stack *stack_skip_plumbing(const struct stack *stack);

/* The user's nearest frame: the innermost outside the C, C++ and Rust runtimes, Tacho, system
 * headers, registry crates, Abseil and Boost. Any other shared library counts as the program, which
 * it may be. Without such a frame that has a name, it is the innermost address in the program, or
 * else in a crate or header, or else the innermost function. NULL for NULL. */
const struct stack *stack_user_frame(const struct stack *stack);

/* The same frame if its line is known, or else the nearest of the user's above it that has one.
 * May be NULL. */
const struct frame *stack_user_source(const struct stack *stack);

/* The nearest caller that is a function outside the runtimes, or the mark of a cut stack. NULL if
 * there is none. */
const struct stack *stack_user_caller(const struct stack *stack);

/* A stack as folded text: "main;serve;parse". */

/* Appends the stack's native functions, inlined ones included, root first. In a name, `;` becomes
 * `:` and controls are spelled out. A stack that is not whole starts with the reason, in square
 * brackets, and one with nothing but zones is "[unknown]". */
void folded_append(GString *text, const struct stack *stack);

/* The same for the zones that were open, of which there may be none. */
void folded_append_zones(GString *text, const struct stack *stack);

void folded_append_name(GString *text, const char *name);

/* The outermost interpreted function below the user's frame; NULL if there is none. */
const struct function *stack_library_call(const struct stack *stack, const struct stack *user);

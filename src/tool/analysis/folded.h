/* A stack as folded text: "main;serve;parse". */
#pragma once

#include "tool/recording/model.h"

#include <glib.h>

/* Appends the stack's native functions, inlined ones included, root first. In a name, `;` becomes
 * `:` and a control character `?`. A stack that is not whole starts with the reason, in square
 * brackets, and one with nothing but zones is "[unknown]". */
void folded_append(GString *text, const struct stack *stack);

/* The same for the zones that were open, of which there may be none. */
void folded_append_zones(GString *text, const struct stack *stack);

void folded_append_name(GString *text, const char *name);

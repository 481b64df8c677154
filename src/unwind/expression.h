/* Evaluates the DWARF expressions of unwind rules. Safe in a signal handler, and on any bytes. */
#pragma once

#include "format/frame.h"
#include "unwind/dwarf_cursor.h"
#include "unwind/registers.h"

/* `value` holds the first operand and receives the result. Returns STACK_COMPLETE, or why not. */
enum stack_end expression_evaluate(struct dwarf_cursor code, const struct registers *registers,
                                   struct memory *memory, uintptr_t *value);

bool expression_starts_from_fp(struct dwarf_cursor code);

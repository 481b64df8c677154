/* Evaluates the DWARF expressions of unwind rules. Safe in a signal handler, and on any bytes. */
#pragma once

#include "common/format/frame.h"
#include "common/unwind/dwarf_cursor.h"
#include "common/unwind/registers.h"

/* `value` holds the first operand and receives the result. Returns STACK_COMPLETE, or why not. */
enum stack_end expression_evaluate(struct dwarf_cursor code, const struct registers *registers,
                                   struct memory *memory, uintptr_t *value);

bool expression_starts_from_fp(struct dwarf_cursor code);

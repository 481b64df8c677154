/* Walks a stack from any registers, through any memory. Safe in a signal handler. */
#pragma once

#include "common/unwind/registers.h"
#include "common/unwind/unwind.h"

/* Overwrites `registers`. */
void walk_stack(struct registers *registers, struct memory *memory, struct unwind_trace *trace);

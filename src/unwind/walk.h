/* Walks a stack from any registers, through any memory. Safe in a signal handler. */
#pragma once

#include "unwind/registers.h"
#include "unwind/unwind.h"

/* Overwrites `registers`. */
void walk_stack(struct registers *registers, struct memory *memory, struct unwind_trace *trace);

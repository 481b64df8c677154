/* Finds the callers of library code that has no unwind data and no frame pointer, as musl's has
 * not. Only on x86-64, where a return address's place gives the caller's stack pointer. */
#pragma once

#include "common/unwind/frame_finder.h"

/* Extends a trace that ended at its first frame, whose stack pointer is `sp`. The library's other
 * frames are left out. If the stack allows two readings, the trace stays as it is. */
void stack_scan(struct frame_finder *finder, uintptr_t sp, struct memory *memory,
                struct unwind_trace *trace);

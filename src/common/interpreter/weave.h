/* Puts interpreted frames among the native frames that run them. Safe in a signal handler. */
#pragma once

#include "common/unwind/walk.h"

/* Both traces are innermost first, and an interpreted frame's `cfa` is its interpreted_frame.sp.
 * The result is in `native`, which loses its outermost frames if it has no room for all. Those
 * that lie beyond the end of a native trace that was cut come last. */
void trace_weave(struct unwind_trace *native, const struct unwind_trace *interpreted);

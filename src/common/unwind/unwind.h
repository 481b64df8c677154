/* Walks native stacks by .eh_frame rules. Needs no frame pointers.
 *
 * Except for unwind_init(), everything here is safe in a signal handler: it takes no lock,
 * allocates nothing, keeps errno and uses under 2 KiB of stack, besides the namer's. It never
 * faults: memory that is not known to be mapped is read through the kernel.
 */
#pragma once

#include "common/format/frame.h"
#include "common/format/module.h"
#include "common/unwind/registers.h"

#include <stdbool.h>
#include <stddef.h>
#include <ucontext.h>

/* Gives a module its id: the same id for the same identity, or 0 when there is no room. Called from
 * signal handlers. */
typedef uint32_t unwind_module_namer(const struct module_identity *identity);

/* Call once. Ids and cached rules stay valid in a forked child. */
void unwind_init(unwind_module_namer *namer);

/* Allows walks before unwind_init(). Until then frames have no module and no rule is cached. */
void unwind_prepare(void);

/* The part of one thread's stack that is known to be mapped. Start it zeroed; walks on that thread
 * fill it in. */
struct unwind_bounds {
    uintptr_t low;
    uintptr_t high;
    uintptr_t foreign; /* an unreadable page below the stack: all under it is another stack's */
};

struct unwind_frame {
    frame_t frame;
    uintptr_t cfa; /* the stack pointer before the call into this frame; UINTPTR_MAX if unknown */
};

/* The result of a walk, innermost frame first. The caller sets `frames` and `capacity`. */
struct unwind_trace {
    struct unwind_frame *frames;
    size_t capacity;
    size_t count;
    enum stack_end end;
};

/* Walks the calling thread's stack from where a signal interrupted it. */
void unwind_from_context(const ucontext_t *context, struct unwind_bounds *bounds,
                         struct unwind_trace *trace);

/* Walks the calling thread's stack. The first frame is the caller's. */
void unwind_from_here(struct unwind_bounds *bounds, struct unwind_trace *trace);

/* A walk from a context in steps, for a stack that is deeper than any trace. */
struct unwind_cursor {
    struct registers registers;
    struct unwind_bounds *bounds;
};

struct unwind_cursor unwind_cursor_at(const ucontext_t *context, struct unwind_bounds *bounds);

/* Fills the trace with the next frames. There are more while its end is STACK_TOO_DEEP. */
void unwind_continue(struct unwind_cursor *cursor, struct unwind_trace *trace);

/* Moves a new cursor to the caller, after a call to an address that has no code. */
bool unwind_leave_bad_call(struct unwind_cursor *cursor);

/* Whether the frame is in the function that starts at this address. */
bool unwind_frame_is_in(frame_t frame, uintptr_t function);

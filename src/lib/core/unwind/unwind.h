/* Walks the stacks of this process.
 *
 * Except for unwind_init() and unwind_blocked(), everything here is safe in a signal handler: it
 * takes no lock, calls no malloc, keeps errno and uses under 2 KiB of stack, besides the namer's.
 * It never faults: memory that is not known to be mapped is read through the kernel.
 */
#pragma once

#include "common/unwind/frame_finder.h"
#include "lib/core/unwind/live_memory.h"
#include "lib/core/unwind/module_ids.h"

#include <stdbool.h>
#include <stddef.h>
#include <ucontext.h>

/* Call once. Ids and cached rules stay valid in a forked child. */
void unwind_init(unwind_module_namer *namer);

/* Allows walks before unwind_init(). Until then frames have no module and no rule is cached. */
void unwind_prepare(void);

/* Walks the calling thread's stack from where a signal interrupted it. */
void unwind_from_context(const ucontext_t *context, struct unwind_bounds *bounds,
                         struct unwind_trace *trace);

/* Lies at the top of a stack that the thread has moved to, and says where it came from. */
struct unwind_detour {
    uintptr_t low;
    struct registers origin;
};

/* The calling thread's, or NULL. See lib/core/own_stack.h. */
extern __attribute__((
    visibility("hidden"),
    tls_model("initial-exec"))) _Thread_local const struct unwind_detour *unwind_detour;

static inline bool unwind_detour_holds(uintptr_t sp)
{
    const struct unwind_detour *detour = unwind_detour;
    return detour != NULL && sp >= detour->low && sp <= (uintptr_t)detour;
}

/* For a stack pointer on a detour, the one at its origin. */
static inline uintptr_t unwind_program_sp(uintptr_t sp)
{
    return unwind_detour_holds(sp) ? unwind_detour->origin.sp : sp;
}

/* Walks the calling thread's stack. The first frame is the caller's, or the origin of its detour.
 */
void unwind_from_here(struct unwind_bounds *bounds, struct unwind_trace *trace);

/* Whether `sp` is in a frame of the calling thread's that lies outside every signal handler, with
 * one or more of them in between. For a caller on a detour, or one of the frames to be left. */
bool unwind_jump_leaves_handlers(struct unwind_bounds *bounds, uintptr_t sp);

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

/* A stack as run-time addresses, for callers that keep it in their own memory. Works before
 * unwind_init(). A pc is a return address, except in a frame that a signal interrupted. */
struct unwind_addresses {
    void **pcs;
    void **sps;
    size_t capacity;
    size_t count;
};

/* Appends the calling thread's frames, innermost first, from the one whose pc is `first_pc`. */
void unwind_addresses_append(struct unwind_addresses *addresses, const void *first_pc,
                             struct unwind_bounds *bounds);

/* Turns such pcs into frames, outermost first. Their libraries must stay loaded meanwhile. */
void unwind_addresses_frames(void *const *pcs, size_t count, frame_t *frames);

/* Start it zeroed. It serves one walk at a time. */
struct blocked_walker {
    struct address_space space;
    struct memory memory;
    struct image_copy image;
    struct frame_finder finder;
    size_t (*copy)(void *to, uintptr_t from, size_t size_bytes); /* NULL for kernel_copy() */
    uint8_t window[4096];
};

/* Walks the stack of another thread, which is blocked in the kernel at the instruction around `pc`.
 * The thread may wake meanwhile. That is safe, but the caller must then discard the result. */
void unwind_blocked(struct blocked_walker *walker, uintptr_t pc, uintptr_t sp,
                    struct unwind_trace *trace);

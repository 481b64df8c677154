/* Captures stacks, with open zones as labels among the native frames.
 *
 * A deep stack needs more room than a signal handler may take from the host's stack, and more than
 * every thread should keep, so walks borrow one of a few shared workspaces.
 */
#pragma once

#include "lib/core/thread.h"

#include <tacho/stacks.h>

struct stack_workspace {
    size_t count;
    enum stack_end end;
    frame_t frames[STACK_MAX_FRAMES]; /* outermost first */
    struct unwind_frame walked[STACK_MAX_FRAMES];
    /* Room for a record of a few fields and this stack. */
    uint8_t record[128 + STACK_MAX_FRAMES * FRAME_MAX_BYTES];
};

/* Under the profiler's lock. */
void stacks_configure(const struct settings *settings);

/* How many of its innermost native frames a recorded stack keeps: stack_depth=. */
uint32_t stack_depth_limit(void);

/* Never waits: returns NULL if all are in use. */
struct stack_workspace *workspace_borrow(const struct live_thread *thread);
void workspace_return(struct stack_workspace *workspace);

/* By the calling thread. The second is for when the borrowers' frames are gone. */
bool workspace_is_any_borrowed(void);
void workspaces_return_borrowed(void);

/* Frees those that other threads had borrowed, in a forked child. */
void workspaces_reset(void);

/* Puts a walk's frames in the workspace, up to the limit, with the first `depth` open zones among
 * them. */
void stack_merge(struct stack_workspace *workspace, const struct unwind_trace *trace,
                 const struct open_zone *zones, uint32_t depth);

/* Captures the stack of the calling thread where a signal interrupted it. */
void stack_capture_interrupted(struct stack_workspace *workspace, struct live_thread *thread,
                               const ucontext_t *context);

/* Captures the calling thread's stack from the function whose stack pointer is `caller_sp`, in a
 * workspace that the caller returns. NULL, and a notice, if none is free. */
struct stack_workspace *stack_capture_here(struct live_thread *thread, tacho_stack_mode mode,
                                           uintptr_t caller_sp);

/* A stack as a marker's record has it. */
struct encoded_stack {
    uint8_t *bytes;
    size_t size_bytes;  /* 0 for no stack */
    uint64_t thread_id; /* where and when it was captured; 0 for here and now */
    uint64_t ticks;
};

/* The bytes are the workspace's. */
struct encoded_stack stack_encode(struct stack_workspace *workspace);

/* Reads what there is to know about a fault from the thread that took it. Except for
 * capture_init(), safe in a signal handler of a process whose memory is corrupt. */
#pragma once

#include "common/format/fault.h"
#include "lib/core/thread.h"

#include <signal.h>

/* Too large for a signal stack of the program's. */
struct capture_space {
    struct unwind_frame walked[FAULT_INNER_FRAMES];
    frame_t inner[FAULT_INNER_FRAMES];
    frame_t outer[FAULT_OUTER_FRAMES];
};

void capture_init(void);

/* Fills in all of the record but its state. `thread` may be NULL. */
void fault_capture(struct fault *fault, struct capture_space *space, struct live_thread *thread,
                   const siginfo_t *info, const ucontext_t *context);

/* Whether the stack, from `context` or else from the caller, is known not to have a frame with the
 * CFA `inner` and, further out, one with the CFA `outer`. */
bool capture_lacks_frames(struct live_thread *thread, const ucontext_t *context, uintptr_t inner,
                          uintptr_t outer);

/* Whether the thread was interrupted in abort(). */
bool capture_is_in_abort(struct live_thread *thread, const ucontext_t *context);

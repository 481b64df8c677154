/* The ways to get from a frame's registers to its caller's. Safe in a signal handler.
 *
 * Each returns STACK_COMPLETE if it did, and otherwise the reason to cut the stack.
 */
#pragma once

#include "common/format/frame.h"
#include "common/unwind/eh_frame.h"
#include "common/unwind/registers.h"
#include "common/unwind/rule_cache.h"

/* By a packed rule. */
enum stack_end step_by_rule(struct registers *registers, struct memory *memory,
                            struct unwind_rule rule);

/* By the function's unwind data, whatever it says. */
enum stack_end step_by_function(struct registers *registers, struct memory *memory,
                                const struct eh_function *function);

/* From a signal handler's return to the code that the signal interrupted. */
enum stack_end step_over_signal(struct registers *registers, struct memory *memory);

/* For code without unwind data. The result can be wrong. */
enum stack_end step_by_guess(struct registers *registers, struct memory *memory, bool is_in_module);

/* Assumes that an interrupted function has made no frame. False unless a call instruction precedes
 * the return address that this gives. */
bool step_from_stub(struct registers *registers, struct memory *memory);

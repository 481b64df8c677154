/* The ways to get from a frame's registers to its caller's. Safe in a signal handler.
 *
 * Each returns STACK_COMPLETE if it did, and otherwise the reason to cut the stack.
 */
#pragma once

#include "common/format/frame.h"
#include "common/unwind/eh_frame.h"
#include "common/unwind/registers.h"
#include "common/unwind/rule.h"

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

/* Takes an interrupted frame to have just been called. False if no call instruction bears that out.
 */
bool step_from_stub(struct registers *registers, struct memory *memory);

/* The stacks of tacho/stacks.h. They are kept encoded, so a marker only copies one. */
#pragma once

#include "lib/core/stacks.h"

/* Whether this is a stack that has been captured and not freed. Any pointer may be given. */
bool saved_stack_is_valid(const tacho_stack *stack);

/* Empty unless the stack is valid. The bytes last until it is freed or replaced. */
struct encoded_stack saved_stack_read(const tacho_stack *stack);

/* Replaces the frames of a valid stack, which nobody else is using, by the workspace's. Returns
 * false, with the stack empty, if there is no room. */
bool saved_stack_replace(tacho_stack *stack, const struct live_thread *thread,
                         struct stack_workspace *workspace);

/* A new stack with frames that are encoded already. Without room it is NULL or empty. */
tacho_stack *saved_stack_copy(const uint8_t *bytes, size_t size_bytes);

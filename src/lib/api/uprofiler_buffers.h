/* The stacks that belong to Gecko's buffers. Such a buffer is a C++ object of the client's, so it
 * is never read or written: its stack is kept here, under its address. Safe in a signal handler. */
#pragma once

#include "lib/api/saved_stacks.h"

/* Drops the stack that is kept for this address. */
void foreign_buffer_forget(const void *buffer);

/* Keeps the workspace's frames for an address that has none, if need be in place of another
 * buffer's. Returns false if there is no room. */
bool foreign_buffer_fill(const void *buffer, const struct live_thread *thread,
                         struct stack_workspace *workspace);

struct foreign_buffer;

/* Holds on to what is kept for this address, until foreign_buffer_close(). NULL if nothing is. */
struct foreign_buffer *foreign_buffer_open(const void *buffer);
const tacho_stack *foreign_buffer_stack(const struct foreign_buffer *kept);
void foreign_buffer_close(struct foreign_buffer *kept);

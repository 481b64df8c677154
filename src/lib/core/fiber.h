/* Creates, destroys and switches fibers. A fiber is "mounted" while a thread runs it, and "parked"
 * otherwise. */
#pragma once

#include "lib/core/thread.h"

/* Gives a fiber its place in the region of the calling thread. */
void fiber_adopt(struct live_thread *thread, struct tacho_fiber *fiber);

/* Makes room for another zone on the full stack of the calling thread's fiber, if it can. */
bool fiber_deepen(struct live_thread *thread);

/* The calling thread's fiber, or NULL. */
struct tacho_fiber *mount_current(void);

/* The recorder's hooks fiber_restore and fiber_leave. */
void mount_restore_fiber(struct live_thread *thread);
void mount_leave(struct live_thread *thread);

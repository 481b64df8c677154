/* Which fiber a thread runs, whom it impersonates and whether it is excluded. The thread's own
 * storage keeps these too, since its entry may not exist yet and does not outlast a fork. */
#pragma once

#include "lib/core/thread.h"

/* The calling thread's fiber, or NULL. */
struct tacho_fiber *mount_current(void);

/* For the calling thread's new entry, and then for its slot. */
void mount_restore_own(struct live_thread *thread);
void mount_restore_fiber(struct live_thread *thread);

/* For a thread that ends: parks the fiber that it runs, if any. */
void mount_leave(struct live_thread *thread);

/* The id of the fiber that the thread runs, or else its own. */
static inline uint64_t mount_id(const struct live_thread *thread)
{
    return thread->fiber->id != 0 ? thread->fiber->id : thread->id;
}

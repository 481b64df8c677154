/* The writing side of common/format/slot.h. */
#pragma once

#include "common/format/slot.h"

/* Returns a slot that is not yet in the region's list, or NULL. The registry's lock orders these
 * two. */
struct slot *slot_create(uint32_t index);
void slot_join_list(struct slot *slot);

/* Under the lock of the slot's thread. */
void slot_write_identity(struct slot *slot, const struct thread_identity *identity);

/* Any thread. Never waits for a writer, even one that it has interrupted. */
void slot_read_identity(const struct slot *slot, struct thread_identity *identity);

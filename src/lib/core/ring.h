/* The writing side of the rings in common/format/block.h. Writers never wait, for a reader or each
 * other.
 */
#pragma once

#include "common/format/block.h"

#include <stddef.h>
#include <sys/uio.h>

/* Copies a block into the ring, in pieces if it is larger than one. Its data is the concatenation
 * of `parts`, and `fill` describes that. If the ring has no memory the block is dropped, and a
 * reader counts the gap. */
void ring_publish(struct ring *ring, const struct block_header *header, uint64_t fill,
                  const struct iovec *parts);

/* If the calling thread was cut off in ring_publish(), leaves that block as if never written. */
void ring_abandon_claim(struct ring *ring);

/* Whether a block of this much data can stay whole in the ring long enough to be of use. */
bool ring_can_hold(const struct ring *ring, size_t data_bytes);

/* Reserves pages ahead of the writers, so that they need not. */
void ring_grow_ahead(struct ring *ring);

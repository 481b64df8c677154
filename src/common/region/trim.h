/* Cuts the older records out of a raw chunk. */
#pragma once

#include "common/format/buffer.h"

/* Drops each block's records up to the first that is stamped `from_ticks` or later. `chunk` comes
 * from a consumer, before chunk_end(). Returns whether any record is left. */
bool chunk_trim(struct buffer *chunk, uint64_t from_ticks);

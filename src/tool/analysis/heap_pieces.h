/* Divides each mapping into the pieces in which it was unmapped, for readers that know only blocks
 * that come and go whole. */
#pragma once

#include "tool/analysis/heap_blocks.h"

/* As heap_blocks_read(), but no block is a rest: each piece was allocated with its mapping, and is
 * left out if that is. */
bool heap_pieces_read(struct recording *recording, const struct scope *scope,
                      heap_block_taker *piece, void *state, GError **error);

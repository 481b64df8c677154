/* Private memory for what the program holds handles to. It takes no lock, so it serves signal
 * handlers, and a forked child keeps its content. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum {
    ARENA_BYTES = 64 << 20,
    ARENA_MIN_PIECE_BYTES = 64,
    ARENA_MAX_PIECE_BYTES = 16 << 10,
};

/* NULL if the arena is full. The first four bytes of a piece are the arena's while it is free. */
void *arena_allocate(size_t size_bytes);
void arena_free(void *piece, size_t size_bytes);

/* Whether a piece could start here, so that its first ARENA_MIN_PIECE_BYTES can be read. */
bool arena_holds(const void *pointer);

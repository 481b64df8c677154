/* Reads the size of a function's frame from its first instructions. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* How far the prologue in `code` leaves the stack pointer below the frame pointer. A guess, which
 * the caller must check. */
uint32_t prologue_frame_bytes(const uint8_t *code, size_t size_bytes);

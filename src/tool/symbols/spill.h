/* Room for a private copy of bytes that are written once and then read here and there.
 *
 * Small copies are in memory. Large ones go to an unlinked temporary file, which is mapped, so that
 * only the pages in use are resident. Nobody else can change either kind. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct spill;

/* NULL if there is no room. Bytes that are never written read as zeros. */
struct spill *spill_new(size_t size_bytes);
/* Returns false and sets errno on failure. */
bool spill_write(struct spill *spill, size_t offset, const void *bytes, size_t size_bytes);
/* Ends the writing. The bytes must not be changed, and last until spill_free(). */
void *spill_seal(struct spill *spill);
/* Accepts NULL. */
void spill_free(struct spill *spill);

/* Lets go of the resident pages of temporary files once there are many; their bytes stay valid.
 * Cheap. Call it in each turn of a loop that reads far through a copy. */
void spill_trim(void);

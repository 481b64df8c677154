/* What opening a recording needs from a chunk's records, so that it need not unpack them.
 *
 * A digest is the content of SECTION_SPAN: a span_entry, then thread entries. Each holds what one
 * record, or a run of equal ones, says about a thread. In these entries LOSS_READER_BEHIND counts
 * only what this chunk lacks.
 */
#pragma once

#include "common/format/buffer.h"
#include "common/format/cursor.h"
#include "common/format/decode.h"
#include "common/format/heap.h"

#include <glib.h>

/* Appends the digest of `blocks`. If `frames` is not NULL, the frames of every stack are added to
 * that set, as GSIZE_TO_POINTER(frame). */
void digest_blocks(struct cursor blocks, struct buffer *digest, GHashTable *frames);

/* For tables whose keys are frames or other numbers with their variety in the high bits. */
guint number_hash(gconstpointer key);

/* Reads the next entry of a SECTION_HEAP, and its stack. */
bool heap_total_get(struct cursor *section, struct heap_entry *entry, struct recorded_stack *stack);

/* Reads the next entry of a SECTION_OPEN_WAITS, and its stack. */
bool open_wait_get(struct cursor *section, struct open_wait_entry *wait,
                   struct recorded_stack *stack);

/* Adds the frames of a SECTION_OPEN_WAITS to a set. */
void waits_collect_frames(struct cursor section, GHashTable *frames);

/* Adds the frames of a SECTION_HEAP to a set. */
void heap_totals_collect_frames(struct cursor section, GHashTable *frames);

/* Makes chunks of one process that overlap read as one history.
 *
 * One consumer gives each record once and in order, and then nothing here costs anything. Otherwise
 * the image `overlaps`: a record is known by its stream, its block's number and its place in that
 * block, and what one consumer missed is loss only if no other has it.
 */
#pragma once

#include "common/format/decode.h"
#include "tool/recording/read/reader.h"

/* Takes note of where a chunk came from. */
void overlap_detect(struct process_image *image, const struct process_entry *entry,
                    struct sections *sections, struct chunk_place *place);

/* After the last chunk: puts the chunks in order, and recounts what is missing. */
bool overlap_settle(struct reader *reader, GError **error);

/* Adds the events of the original block to a set. */
void overlap_add_events(struct range_set *events, const struct stored_block *block);

enum coverage_mode {
    COVERAGE_KEEPS_GAPS,
    COVERAGE_MARKS_GAPS, /* missed_events counts the events before a block that no chunk has */
};

/* The records that one pass over the chunks has met. */
struct coverage;

struct coverage *coverage_new(enum coverage_mode mode);
void coverage_free(struct coverage *coverage);

/* The blocks without the records that were met before. Valid until the next call. */
struct cursor coverage_deduplicate(struct coverage *coverage, const struct chunk_place *place,
                                   struct cursor blocks);

/* Rearranges stored blocks so that they compress well, and back. The round trip gives the same
 * bytes whatever the records are, so packing knows nothing of most kinds. docs/format.md has the
 * layout. */
#pragma once

#include "common/format/buffer.h"
#include "common/format/cursor.h"

enum sample_column {
    SAMPLE_COLUMN_SIZES, /* of the next two */
    SAMPLE_COLUMN_TIMES,
    SAMPLE_COLUMN_WEIGHTS,
    SAMPLE_COLUMN_REST,
    SAMPLE_COLUMN_COUNT
};

/* Zeroed, it is ready. It keeps its memory from one chunk to the next. */
struct columns {
    struct buffer records;
    struct buffer zones; /* SHORT_ZONE_BYTES planes of equal size */
    struct buffer samples[SAMPLE_COLUMN_COUNT];
    struct buffer zone_words;
};

/* Returns false if memory ran out or `blocks` ends in the middle of one. */
bool columns_split(struct columns *columns, struct cursor blocks);
void columns_free(struct columns *columns);

/* Appends the blocks. Returns false, having appended the whole ones, if the sections do not fit. */
bool columns_join(struct cursor records, struct cursor zones, struct cursor samples,
                  struct buffer *blocks);

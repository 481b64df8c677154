/* The sections of one chunk, decompressed when they are first asked for. */
#pragma once

#include "common/format/chunk.h"
#include "common/format/cursor.h"

#include <zstd.h>

/* Zeroed, it is ready. It keeps its memory from one chunk to the next. */
struct sections {
    struct section_header headers[SECTION_TAG_COUNT];
    struct cursor stored[SECTION_TAG_COUNT];
    struct buffer plain[SECTION_TAG_COUNT];
    bool is_damaged; /* a section that was asked for could not be decompressed */
    ZSTD_DCtx *context;
};

/* Returns false if `body` is not a run of sections within the limits. It must outlast their use. */
bool sections_parse(struct sections *sections, struct cursor body);

/* The content of a section; empty if the chunk has none, or if it is damaged. */
struct cursor sections_get(struct sections *sections, enum section_tag tag);

/* The chunk's stored blocks (common/format/decode.h), whether it is raw or packed. */
struct cursor sections_blocks(struct sections *sections);

void sections_free(struct sections *sections);

/* Appends a section whose content is `parts`, end to end. Each part is compressed by itself. */
void section_put_compressed(struct buffer *chunk, enum section_tag tag, ZSTD_CCtx *context,
                            const struct cursor *parts, size_t part_count);

/* The frame of a chunk: a header, then tagged sections. A recording is a run of chunks and nothing
 * else. Each is about one process image and can be read alone. docs/format.md has the contents.
 *
 * A consumer makes raw chunks. The command packs them: it splits SECTION_BLOCKS into the sections
 * after it, and compresses. A reader takes both forms, and steps over tags it does not know.
 */
#pragma once

#include "common/format/buffer.h"
#include "common/format/module.h"

#define CHUNK_MAGIC "\x89TACHO\r\n"

enum {
    CHUNK_MAGIC_BYTES = 8,
    CHUNK_MAX_BYTES = 128 << 20, /* of its sections together, as stored and when decompressed */
};

/* Every version of the format keeps this, so that a reader can tell newer from damaged. */
struct chunk_header {
    char magic[CHUNK_MAGIC_BYTES];
    uint32_t format_version;
    uint32_t body_bytes;
    uint32_t body_checksum;
    uint32_t header_checksum; /* of the fields above */
};

/* Stored: only append. A chunk has at most one of each, and a missing section counts as empty. */
enum section_tag {
    SECTION_PROCESS = 0,
    SECTION_CATALOGUE = 1,
    SECTION_THREADS = 2,
    SECTION_OPEN_ZONES = 3,
    SECTION_TOTALS = 4,
    SECTION_NOTICES = 5,
    SECTION_BLOCKS = 6,
    SECTION_SPAN = 7,
    SECTION_RECORDS = 8,
    SECTION_ZONES = 9,
    SECTION_SAMPLES = 10,
    SECTION_SYMBOLS = 11,
    SECTION_MISSING_MODULES = 12,
    SECTION_TRIGGER = 13,
    SECTION_OPEN_WAITS = 14,
    SECTION_HEAP = 15,
    SECTION_FAULTS = 16,
    SECTION_UNREAD_MODULES = 17,
    SECTION_HEAP_PEAKS = 18,
    SECTION_SOURCES = 19,
    SECTION_TAG_COUNT
};

enum section_codec {
    CODEC_NONE = 0,
    CODEC_ZSTD = 1
};

struct section_header {
    uint16_t tag;
    uint16_t codec;
    uint32_t stored_bytes;
    uint32_t plain_bytes;
};

/* Writing is chunk_begin(), then sections, then chunk_end(). Each fills in its header at the end.
 */
void chunk_begin(struct buffer *chunk);
void chunk_end(struct buffer *chunk);

/* Returns the section's position, for one of the two functions that end it. An empty section is
 * taken out again. */
size_t chunk_section_begin(struct buffer *chunk);
void chunk_section_end(struct buffer *chunk, size_t position, enum section_tag tag);
void chunk_section_end_compressed(struct buffer *chunk, size_t position, enum section_tag tag,
                                  size_t plain_bytes);

/* Appends a whole section, uncompressed. */
void section_put(struct buffer *chunk, enum section_tag tag, const struct buffer *content);

bool chunk_header_is_intact(const struct chunk_header *header);
uint32_t chunk_checksum(const void *data, size_t bytes);

/* Receives chunks from a ring consumer. Both functions are called from consumer_poll() and
 * consumer_flush(). */
struct chunk_sink {
    void *state;
    /* Takes over the chunk's memory. If `failed` is set, memory ran out and it is not whole.
     * A sink that stores the chunk as it is calls chunk_end() first. */
    void (*chunk)(void *state, struct buffer chunk);
    /* Told of each module as soon as the consumer sees it. May be NULL. */
    void (*module)(void *state, const struct module_identity *module);
};

#include "common/format/chunk.h"

#include "common/format/region.h"

#include <string.h>

/* For a given word this is a bijection of the state, so no later word can undo a change. */
static uint64_t checksum_step(uint64_t state, uint64_t word)
{
    state = (state ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return state ^ state >> 32;
}

/* Not a CRC, because libc has none and one without the processor's help is several times slower. */
uint32_t chunk_checksum(const void *data, size_t bytes)
{
    const uint8_t *at = data;
    uint64_t state = checksum_step(1, bytes);
    uint64_t word;
    for (; bytes >= sizeof word; bytes -= sizeof word, at += sizeof word) {
        memcpy(&word, at, sizeof word);
        state = checksum_step(state, word);
    }
    word = 0;
    memcpy(&word, at, bytes);
    return (uint32_t)checksum_step(checksum_step(state, word), 0);
}

static uint32_t header_checksum(const struct chunk_header *header)
{
    return chunk_checksum(header, offsetof(struct chunk_header, header_checksum));
}

bool chunk_header_is_intact(const struct chunk_header *header)
{
    return memcmp(header->magic, CHUNK_MAGIC, CHUNK_MAGIC_BYTES) == 0 &&
           header->header_checksum == header_checksum(header);
}

void chunk_begin(struct buffer *chunk)
{
    chunk->size = 0;
    buffer_pad_to(chunk, sizeof(struct chunk_header));
}

void chunk_end(struct buffer *chunk)
{
    if (chunk->failed)
        return;
    struct chunk_header header = {.format_version = FORMAT_VERSION};
    memcpy(header.magic, CHUNK_MAGIC, sizeof header.magic);
    header.body_bytes = (uint32_t)(chunk->size - sizeof header);
    header.body_checksum = chunk_checksum(chunk->data + sizeof header, header.body_bytes);
    header.header_checksum = header_checksum(&header);
    memcpy(chunk->data, &header, sizeof header);
}

size_t chunk_section_begin(struct buffer *chunk)
{
    size_t position = chunk->size;
    buffer_pad_to(chunk, position + sizeof(struct section_header));
    return position;
}

static void section_seal(struct buffer *chunk, size_t position, struct section_header header)
{
    if (chunk->failed)
        return;
    header.stored_bytes = (uint32_t)(chunk->size - position - sizeof header);
    if (header.codec == CODEC_NONE)
        header.plain_bytes = header.stored_bytes;
    if (header.plain_bytes == 0)
        chunk->size = position;
    else
        memcpy(chunk->data + position, &header, sizeof header);
}

void chunk_section_end(struct buffer *chunk, size_t position, enum section_tag tag)
{
    section_seal(chunk, position, (struct section_header){.tag = tag, .codec = CODEC_NONE});
}

void chunk_section_end_compressed(struct buffer *chunk, size_t position, enum section_tag tag,
                                  size_t plain_bytes)
{
    struct section_header header = {
        .tag = tag, .codec = CODEC_ZSTD, .plain_bytes = (uint32_t)plain_bytes};
    section_seal(chunk, position, header);
}

void section_put(struct buffer *chunk, enum section_tag tag, const struct buffer *content)
{
    size_t position = chunk_section_begin(chunk);
    buffer_put(chunk, content->data, content->size);
    chunk->failed |= content->failed;
    chunk_section_end(chunk, position, tag);
}

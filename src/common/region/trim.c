#include "common/region/trim.h"

#include "common/format/chunk.h"
#include "common/format/decode.h"

#include <stdlib.h>
#include <sys/param.h>

/* Later records are differences from the old ones, so those stay, marked as delivered. Returns
 * false if all are old. */
static bool block_trim(struct record_walk *walk, struct stored_block *block, uint64_t from_ticks)
{
    *block = walk->block;
    if (block->base_ticks >= from_ticks)
        return true;
    block->missed_events = 0;
    while (record_walk_next(walk)) {
        if (walk->record.ticks >= from_ticks)
            return true;
        uint32_t passed_bytes = block->data_bytes - (uint32_t)walk->rest.left;
        block->delivered_bytes = MAX(block->delivered_bytes, passed_bytes);
    }
    return false;
}

/* Returns the new size. */
static size_t blocks_trim(struct record_walk *walk, uint8_t *blocks, size_t size_bytes,
                          uint64_t from_ticks)
{
    size_t kept_bytes = 0;
    for (struct cursor rest = cursor_make(blocks, size_bytes); record_walk_begin(walk, &rest);) {
        const uint8_t *data = walk->rest.at;
        struct stored_block block;
        if (!block_trim(walk, &block, from_ticks))
            continue;
        memcpy(blocks + kept_bytes, &block, sizeof block);
        memmove(blocks + kept_bytes + sizeof block, data, block.data_bytes);
        kept_bytes += sizeof block + block.data_bytes;
    }
    return kept_bytes;
}

bool chunk_trim(struct buffer *chunk, uint64_t from_ticks)
{
    struct record_walk *walk = malloc(sizeof *walk);
    chunk->failed |= walk == NULL;
    struct section_header header = {0};
    if (!chunk->failed)
        memcpy(&header, chunk->data + sizeof(struct chunk_header), sizeof header);
    /* A consumer puts the blocks first, if there are any. */
    if (header.tag != SECTION_BLOCKS) {
        free(walk);
        return false;
    }

    uint8_t *blocks = chunk->data + sizeof(struct chunk_header) + sizeof header;
    size_t kept_bytes = blocks_trim(walk, blocks, header.stored_bytes, from_ticks);
    free(walk);
    const uint8_t *others = blocks + header.stored_bytes;
    memmove(blocks + kept_bytes, others, (size_t)(chunk->data + chunk->size - others));
    chunk->size -= header.stored_bytes - kept_bytes;
    header.stored_bytes = header.plain_bytes = (uint32_t)kept_bytes;
    memcpy(blocks - sizeof header, &header, sizeof header);
    return kept_bytes > 0;
}

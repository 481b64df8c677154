#include "tool/recording/chunks/sections.h"

#include "tool/recording/chunks/columns.h"

#include <glib.h>

enum {
    /* Higher levels gain a few percent, and could not keep up with a busy program. */
    COMPRESSION_LEVEL = 1,
    SAMPLE_COMPRESSION_LEVEL = 9, /* samples come slowly, and repeat at long distances */
    COMPRESSION_MIN_BYTES = 64,
};

bool sections_parse(struct sections *sections, struct cursor body)
{
    for (size_t tag = 0; tag < SECTION_TAG_COUNT; tag++) {
        sections->headers[tag] = (struct section_header){0};
        sections->stored[tag] = cursor_make(NULL, 0);
        sections->plain[tag].size = 0;
    }
    sections->is_damaged = false;

    uint64_t plain_bytes = 0;
    while (cursor_has_more(&body)) {
        struct section_header header;
        cursor_copy(&body, &header, sizeof header);
        struct cursor stored = cursor_take(&body, header.stored_bytes);
        if (body.failed || header.tag >= SECTION_TAG_COUNT)
            continue;
        plain_bytes += header.plain_bytes;
        sections->headers[header.tag] = header;
        sections->stored[header.tag] = stored;
    }
    return !body.failed && plain_bytes <= CHUNK_MAX_BYTES;
}

static bool decompress(struct sections *sections, enum section_tag tag)
{
    size_t plain_bytes = sections->headers[tag].plain_bytes;
    uint8_t *plain = buffer_reserve(&sections->plain[tag], plain_bytes);
    if (!sections->context)
        sections->context = ZSTD_createDCtx();
    if (!plain || !sections->context)
        g_error("out of memory");
    if (sections->headers[tag].codec != CODEC_ZSTD ||
        ZSTD_decompressDCtx(sections->context, plain, plain_bytes, sections->stored[tag].at,
                            sections->stored[tag].left) != plain_bytes)
        return false;
    sections->plain[tag].size = plain_bytes;
    return true;
}

struct cursor sections_get(struct sections *sections, enum section_tag tag)
{
    if (sections->headers[tag].codec == CODEC_NONE)
        return sections->stored[tag];
    if (sections->plain[tag].size == 0 && !decompress(sections, tag))
        sections->is_damaged = true;
    return cursor_make(sections->plain[tag].data, sections->plain[tag].size);
}

struct cursor sections_blocks(struct sections *sections)
{
    if (!cursor_has_more(&sections->stored[SECTION_RECORDS]))
        return sections_get(sections, SECTION_BLOCKS);

    struct buffer *blocks = &sections->plain[SECTION_BLOCKS];
    blocks->size = 0;
    if (!columns_join(sections_get(sections, SECTION_RECORDS),
                      sections_get(sections, SECTION_ZONES),
                      sections_get(sections, SECTION_SAMPLES), blocks))
        sections->is_damaged = true;
    if (blocks->failed)
        g_error("out of memory");
    return cursor_make(blocks->data, blocks->size);
}

void sections_free(struct sections *sections)
{
    for (size_t tag = 0; tag < SECTION_TAG_COUNT; tag++)
        buffer_free(&sections->plain[tag]);
    ZSTD_freeDCtx(sections->context);
    sections->context = NULL;
}

static void put_frame(struct buffer *chunk, ZSTD_CCtx *context, struct cursor part, int level)
{
    size_t room = ZSTD_compressBound(part.left);
    uint8_t *at = buffer_reserve(chunk, room);
    size_t bytes = at ? ZSTD_compressCCtx(context, at, room, part.at, part.left, level) : 0;
    if (ZSTD_isError(bytes))
        chunk->failed = true;
    else
        chunk->size += bytes;
}

void section_put_compressed(struct buffer *chunk, enum section_tag tag, ZSTD_CCtx *context,
                            const struct cursor *parts, size_t part_count)
{
    size_t plain_bytes = 0;
    for (size_t i = 0; i < part_count; i++)
        plain_bytes += parts[i].left;

    size_t position = chunk_section_begin(chunk);
    if (plain_bytes < COMPRESSION_MIN_BYTES * part_count) {
        for (size_t i = 0; i < part_count; i++)
            buffer_put(chunk, parts[i].at, parts[i].left);
        chunk_section_end(chunk, position, tag);
        return;
    }
    int level = tag == SECTION_SAMPLES ? SAMPLE_COMPRESSION_LEVEL : COMPRESSION_LEVEL;
    for (size_t i = 0; i < part_count; i++)
        put_frame(chunk, context, parts[i], level);
    chunk_section_end_compressed(chunk, position, tag, plain_bytes);
}

#include "tool/recording/write/pack.h"

#include "common/format/entries.h"
#include "tool/recording/chunks/columns.h"
#include "tool/recording/chunks/digest.h"
#include "tool/recording/chunks/interpreted_entries.h"
#include "tool/recording/chunks/sections.h"
#include "tool/recording/chunks/source_section.h"
#include "tool/recording/chunks/symbol_section.h"
#include "tool/recording/read/added_symbols.h"

struct packer {
    const struct resolver *resolver;
    ZSTD_CCtx *context;
    struct sections sections;
    struct columns columns;
};

struct packer *packer_new(const struct resolver *resolver)
{
    struct packer *packer = g_new0(struct packer, 1);
    packer->resolver = resolver;
    packer->context = ZSTD_createCCtx();
    return packer;
}

void packer_free(struct packer *packer)
{
    ZSTD_freeCCtx(packer->context);
    sections_free(&packer->sections);
    columns_free(&packer->columns);
    g_free(packer);
}

static struct cursor content_of(const struct buffer *buffer)
{
    return cursor_make(buffer->data, buffer->size);
}

static void move_to_section(struct packer *packer, struct buffer *packed, enum section_tag tag,
                            struct buffer *content)
{
    struct cursor whole = content_of(content);
    section_put_compressed(packed, tag, packer->context, &whole, 1);
    packed->failed |= content->failed;
    buffer_free(content);
}

static void pack_digest_and_symbols(struct packer *packer, struct cursor blocks,
                                    struct buffer *packed)
{
    g_autoptr(GHashTable) frames = g_hash_table_new(number_hash, NULL);
    struct buffer digest = {0};
    digest_blocks(blocks, &digest, frames);
    move_to_section(packer, packed, SECTION_SPAN, &digest);
    struct cursor catalogue = sections_get(&packer->sections, SECTION_CATALOGUE);
    sections_collect_frames(&packer->sections, frames);
    struct buffer used = {0};
    catalogue_copy_used(catalogue, frames, &used);
    move_to_section(packer, packed, SECTION_CATALOGUE, &used);
    if (!packer->resolver)
        return;

    struct buffer symbols = {0};
    struct buffer missing = {0};
    struct buffer unread = {0};
    struct cursor about = sections_get(&packer->sections, SECTION_PROCESS);
    struct process_entry process;
    symbol_section_write(frames, catalogue, process_entry_get(&about, &process) ? &process : NULL,
                         packer->resolver, &symbols, &missing, &unread);
    struct buffer sources = {0};
    struct source_origins origins = {catalogue, .resolver = packer->resolver, .is_recording = true};
    source_section_write(content_of(&symbols), &origins, &sources);
    move_to_section(packer, packed, SECTION_SYMBOLS, &symbols);
    move_to_section(packer, packed, SECTION_SOURCES, &sources);
    move_to_section(packer, packed, SECTION_MISSING_MODULES, &missing);
    move_to_section(packer, packed, SECTION_UNREAD_MODULES, &unread);
}

static void pack_blocks(struct packer *packer, struct cursor blocks, struct buffer *packed)
{
    struct columns *columns = &packer->columns;
    packed->failed |= !columns_split(columns, blocks);

    struct cursor parts[SHORT_ZONE_BYTES] = {content_of(&columns->records)};
    section_put_compressed(packed, SECTION_RECORDS, packer->context, parts, 1);

    struct cursor planes = content_of(&columns->zones);
    for (size_t i = 0; i < SHORT_ZONE_BYTES; i++)
        parts[i] = cursor_take(&planes, columns->zones.size / SHORT_ZONE_BYTES);
    section_put_compressed(packed, SECTION_ZONES, packer->context, parts, SHORT_ZONE_BYTES);

    for (size_t i = 0; i < SAMPLE_COLUMN_COUNT; i++)
        parts[i] = content_of(&columns->samples[i]);
    section_put_compressed(packed, SECTION_SAMPLES, packer->context, parts, SAMPLE_COLUMN_COUNT);
}

bool packer_pack(struct packer *packer, const struct buffer *raw, struct buffer *packed)
{
    struct cursor body = content_of(raw);
    cursor_take(&body, sizeof(struct chunk_header));
    if (raw->failed || !packer->context || !sections_parse(&packer->sections, body))
        return false;

    chunk_begin(packed);
    for (enum section_tag tag = 0; tag < SECTION_TAG_COUNT; tag++) {
        struct cursor content = sections_get(&packer->sections, tag);
        if (tag != SECTION_BLOCKS && tag != SECTION_CATALOGUE)
            section_put_compressed(packed, tag, packer->context, &content, 1);
    }
    struct cursor blocks = sections_blocks(&packer->sections);
    pack_digest_and_symbols(packer, blocks, packed);
    pack_blocks(packer, blocks, packed);
    chunk_end(packed);
    return !packed->failed;
}

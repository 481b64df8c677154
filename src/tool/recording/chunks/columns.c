#include "tool/recording/chunks/columns.h"

#include "common/format/chunk.h"
#include "common/format/decode.h"

/* In SECTION_RECORDS, a block's header is followed by runs: a uint, count << RUN_BITS | kind. */
enum run_kind {
    RUN_ZONES = 0,
    RUN_SAMPLES = 1,
    RUN_BYTES = 2, /* that many bytes follow */
    RUN_BITS = 2,
};

enum {
    ADVANCE_SHIFT = 16,
    TILE_ZONES = 1024,
};

/* A zone with no zone inside it began just after the record before. Storing that gap, and not the
 * distance to its end, keeps its length from being stored twice. The low bit is cleared to say so.
 */
static uint64_t zone_reduce(uint64_t word)
{
    uint64_t duration = short_zone_duration(word);
    uint64_t if_innermost = ((short_zone_advance(word) - duration) >> 63) - 1;
    return word - (((duration << ADVANCE_SHIFT) + 1) & if_innermost);
}

static uint64_t zone_restore(uint64_t word)
{
    uint64_t if_reduced = (word & 1) - 1;
    return word + (((short_zone_duration(word) << ADVANCE_SHIFT) + 1) & if_reduced);
}

static struct cursor take_uint_bytes(struct cursor *cursor)
{
    struct cursor ahead = *cursor;
    cursor_uint(&ahead);
    return ahead.failed ? (cursor_fail(cursor), *cursor)
                        : cursor_take(cursor, cursor->left - ahead.left);
}

static size_t split_zones(struct columns *columns, struct cursor *data)
{
    size_t count = 0;
    while ((count + 1) * SHORT_ZONE_BYTES <= data->left && (data->at[count * SHORT_ZONE_BYTES] & 1))
        count++;
    struct cursor words = cursor_take(data, count * SHORT_ZONE_BYTES);
    buffer_put(&columns->zone_words, words.at, words.left);
    return count;
}

static bool split_sample(struct columns *columns, struct cursor *data)
{
    struct cursor ahead = *data;
    uint32_t head;
    cursor_copy(&ahead, &head, sizeof head);
    if ((uint8_t)head != record_head(RECORD_SAMPLE, 0))
        return false;
    struct cursor rest = cursor_take(&ahead, head >> 8);
    struct cursor time = take_uint_bytes(&rest);
    struct cursor weight = take_uint_bytes(&rest);
    if (rest.failed)
        return false;
    buffer_put(&columns->samples[SAMPLE_COLUMN_TIMES], time.at, time.left);
    buffer_put(&columns->samples[SAMPLE_COLUMN_WEIGHTS], weight.at, weight.left);
    buffer_put_text(&columns->samples[SAMPLE_COLUMN_REST], rest.at, rest.left);
    *data = ahead;
    return true;
}

/* Takes at least one record, and stops before the next zone or sample. */
static struct cursor take_other_records(struct cursor *data)
{
    struct cursor ahead = *data;
    do {
        uint32_t head;
        cursor_copy(&ahead, &head, sizeof head);
        cursor_take(&ahead, head >> 8);
    } while (cursor_has_more(&ahead) && !(*ahead.at & 1) &&
             *ahead.at != record_head(RECORD_SAMPLE, 0));
    return cursor_take(data, data->left - ahead.left);
}

static void split_run(struct columns *columns, struct cursor *data)
{
    size_t count = split_zones(columns, data);
    if (count > 0) {
        buffer_put_uint(&columns->records, count << RUN_BITS | RUN_ZONES);
        return;
    }
    while (split_sample(columns, data))
        count++;
    if (count > 0) {
        buffer_put_uint(&columns->records, count << RUN_BITS | RUN_SAMPLES);
        return;
    }
    struct cursor others = take_other_records(data);
    buffer_put_uint(&columns->records, others.left << RUN_BITS | RUN_BYTES);
    buffer_put(&columns->records, others.at, others.left);
}

/* The loops here and in join_zones() are separate so that the compiler can vectorise them. */
static void spread_into_planes(struct buffer *words, struct buffer *planes)
{
    size_t count = words->size / SHORT_ZONE_BYTES;
    uint8_t *out = count ? buffer_reserve(planes, words->size) : NULL;
    if (!out)
        return;
    uint64_t *reduced = (uint64_t *)words->data;
    for (size_t i = 0; i < count; i++)
        reduced[i] = zone_reduce(reduced[i]);

    for (size_t first = 0; first < count; first += TILE_ZONES) {
        uint8_t tile[SHORT_ZONE_BYTES][TILE_ZONES];
        const uint8_t *in = words->data + first * SHORT_ZONE_BYTES;
        size_t width = count - first < TILE_ZONES ? count - first : TILE_ZONES;
        for (size_t i = 0; i < width; i++) {
#pragma GCC unroll 8
            for (size_t plane = 0; plane < SHORT_ZONE_BYTES; plane++)
                tile[plane][i] = in[i * SHORT_ZONE_BYTES + plane];
        }
        for (size_t plane = 0; plane < SHORT_ZONE_BYTES; plane++)
            memcpy(out + plane * count + first, tile[plane], width);
    }
    planes->size = words->size;
}

bool columns_split(struct columns *columns, struct cursor blocks)
{
    columns->records.size = columns->zones.size = columns->zone_words.size = 0;
    struct buffer *samples = columns->samples;
    for (size_t i = 0; i < SAMPLE_COLUMN_COUNT; i++)
        samples[i].size = 0;

    while (cursor_has_more(&blocks)) {
        struct stored_block block;
        cursor_copy(&blocks, &block, sizeof block);
        buffer_put(&columns->records, &block, sizeof block);
        struct cursor data = cursor_take(&blocks, block.data_bytes);
        while (cursor_has_more(&data))
            split_run(columns, &data);
    }
    spread_into_planes(&columns->zone_words, &columns->zones);
    if (samples[SAMPLE_COLUMN_TIMES].size > 0) {
        buffer_put_uint(&samples[SAMPLE_COLUMN_SIZES], samples[SAMPLE_COLUMN_TIMES].size);
        buffer_put_uint(&samples[SAMPLE_COLUMN_SIZES], samples[SAMPLE_COLUMN_WEIGHTS].size);
    }

    bool failed = columns->records.failed || columns->zones.failed || columns->zone_words.failed;
    for (size_t i = 0; i < SAMPLE_COLUMN_COUNT; i++)
        failed |= samples[i].failed;
    return !failed && !blocks.failed;
}

void columns_free(struct columns *columns)
{
    buffer_free(&columns->records);
    buffer_free(&columns->zones);
    buffer_free(&columns->zone_words);
    for (size_t i = 0; i < SAMPLE_COLUMN_COUNT; i++)
        buffer_free(&columns->samples[i]);
}

struct joining {
    struct cursor records;
    const uint8_t *planes;
    size_t zone_count;
    size_t next_zone;
    struct cursor times;
    struct cursor weights;
    struct cursor rest;
    uint8_t *at; /* the part of the block that is still to be filled */
    uint8_t *end;
};

static bool join_bytes(struct joining *joining, struct cursor bytes)
{
    if (bytes.failed || bytes.left > (size_t)(joining->end - joining->at))
        return false;
    joining->at = mempcpy(joining->at, bytes.at, bytes.left);
    return true;
}

static bool join_zones(struct joining *joining, uint64_t count)
{
    size_t stride = joining->zone_count;
    if (count > stride - joining->next_zone ||
        count > (size_t)(joining->end - joining->at) / SHORT_ZONE_BYTES)
        return false;
    const uint8_t *restrict in = joining->planes + joining->next_zone;
    uint8_t *restrict out = joining->at;
    for (size_t i = 0; i < count; i++) {
#pragma GCC unroll 8
        for (size_t plane = 0; plane < SHORT_ZONE_BYTES; plane++)
            out[i * SHORT_ZONE_BYTES + plane] = in[plane * stride + i];
    }
    for (size_t i = 0; i < count; i++) {
        uint64_t word;
        memcpy(&word, out + i * sizeof word, sizeof word);
        word = zone_restore(word);
        memcpy(out + i * sizeof word, &word, sizeof word);
    }
    joining->next_zone += count;
    joining->at += count * SHORT_ZONE_BYTES;
    return true;
}

static bool join_sample(struct joining *joining)
{
    struct cursor time = take_uint_bytes(&joining->times);
    struct cursor weight = take_uint_bytes(&joining->weights);
    struct cursor rest = cursor_text(&joining->rest);
    uint32_t head = record_head(RECORD_SAMPLE, (uint32_t)(time.left + weight.left + rest.left));
    return join_bytes(joining, cursor_make(&head, sizeof head)) && join_bytes(joining, time) &&
           join_bytes(joining, weight) && join_bytes(joining, rest);
}

static bool join_run(struct joining *joining)
{
    uint64_t run = cursor_uint(&joining->records);
    uint64_t count = run >> RUN_BITS;
    if (count == 0)
        return false;
    switch (run & ((1 << RUN_BITS) - 1)) {
    case RUN_ZONES:
        return join_zones(joining, count);
    case RUN_SAMPLES:
        while (count > 0 && join_sample(joining))
            count--;
        return count == 0;
    case RUN_BYTES:
        return join_bytes(joining, cursor_take(&joining->records, count));
    default:
        return false;
    }
}

static bool join_block(struct joining *joining, struct buffer *blocks)
{
    struct stored_block block;
    if (!cursor_copy(&joining->records, &block, sizeof block) ||
        blocks->size + block.data_bytes > CHUNK_MAX_BYTES)
        return false;
    uint8_t *start = buffer_reserve(blocks, sizeof block + block.data_bytes);
    if (!start)
        return false;
    joining->at = mempcpy(start, &block, sizeof block);
    joining->end = joining->at + block.data_bytes;
    while (joining->at < joining->end) {
        if (!join_run(joining))
            return false;
    }
    blocks->size += sizeof block + block.data_bytes;
    return true;
}

bool columns_join(struct cursor records, struct cursor zones, struct cursor samples,
                  struct buffer *blocks)
{
    struct joining joining = {
        .records = records, .planes = zones.at, .zone_count = zones.left / SHORT_ZONE_BYTES};
    uint64_t time_bytes = cursor_uint(&samples);
    uint64_t weight_bytes = cursor_uint(&samples);
    joining.times = cursor_take(&samples, time_bytes);
    joining.weights = cursor_take(&samples, weight_bytes);
    joining.rest = samples;

    while (cursor_has_more(&joining.records)) {
        if (!join_block(&joining, blocks))
            return false;
    }
    return true;
}

/* An external merge sort. Whenever memory is full, its records are sorted and written as a run of
 * compressed blocks. A merge holds one block of each run, so if there are too many runs for that,
 * neighbours are first merged into longer ones.
 */
#include "tool/util/sorter.h"

#include "tool/util/scratch.h"

#include <errno.h>
#include <zstd.h>

enum {
    BLOCK_BYTES = 16 << 10, /* a block ends with the record that reaches this */
    COMPRESSION_LEVEL = -1,
};

struct entry {
    uint64_t size_bytes; /* with this header, and a multiple of 8 */
    uint8_t record[];
};

struct block_header {
    uint32_t stored_bytes;
    uint32_t plain_bytes;
};

struct run {
    uint64_t offset;
    uint64_t end_offset;
};

struct source {
    struct run rest;
    GByteArray *block;
    guint at; /* of the current entry in the block */
};

struct sorter {
    GCompareFunc compare;
    size_t memory_bytes;
    GByteArray *entries; /* those in memory */
    GArray *order;       /* guint: their offsets */
    guint given;         /* how many of them sorter_next() has returned */
    bool is_reading;

    struct scratch scratch;
    GArray *runs;
    GByteArray *block;  /* being written */
    GByteArray *stored; /* a block in its compressed form */
    size_t largest_block_bytes;
    ZSTD_CCtx *compressor;
    ZSTD_DCtx *decompressor;
    GArray *sources; /* of the current merge: a heap, with the first record at its root */
    bool is_root_given;
};

static void source_clear(void *source)
{
    g_byte_array_unref(((struct source *)source)->block);
}

struct sorter *sorter_new(GCompareFunc compare, size_t memory_bytes)
{
    struct sorter *sorter = g_new(struct sorter, 1);
    *sorter = (struct sorter){
        .compare = compare,
        .memory_bytes = memory_bytes,
        .entries = g_byte_array_new(),
        .order = g_array_new(false, false, sizeof(guint)),
        .runs = g_array_new(false, false, sizeof(struct run)),
        .block = g_byte_array_new(),
        .stored = g_byte_array_new(),
        .sources = g_array_new(false, false, sizeof(struct source)),
    };
    g_array_set_clear_func(sorter->sources, source_clear);
    return sorter;
}

bool sorter_finish(struct sorter *sorter, GError **error)
{
    bool is_whole = scratch_check(&sorter->scratch, error);
    scratch_close(&sorter->scratch);
    ZSTD_freeCCtx(sorter->compressor);
    ZSTD_freeDCtx(sorter->decompressor);
    g_byte_array_unref(sorter->entries);
    g_byte_array_unref(sorter->block);
    g_byte_array_unref(sorter->stored);
    g_array_unref(sorter->order);
    g_array_unref(sorter->runs);
    g_array_unref(sorter->sources);
    g_free(sorter);
    return is_whole;
}

static struct entry *entry_at(const GByteArray *entries, guint offset)
{
    return (struct entry *)(entries->data + offset);
}

static void block_write(struct sorter *sorter)
{
    GByteArray *block = sorter->block;
    if (block->len == 0)
        return;
    GByteArray *stored = g_byte_array_set_size(sorter->stored, ZSTD_compressBound(block->len));
    size_t bytes = ZSTD_compressCCtx(sorter->compressor, stored->data, stored->len, block->data,
                                     block->len, COMPRESSION_LEVEL);
    if (ZSTD_isError(bytes))
        sorter->scratch.failure = ENOMEM;
    struct block_header header = {bytes, block->len};
    scratch_append(&sorter->scratch, &header, sizeof header);
    scratch_append(&sorter->scratch, stored->data, bytes);
    sorter->largest_block_bytes = MAX(sorter->largest_block_bytes, block->len);
    g_byte_array_set_size(block, 0);
}

static void run_add(struct sorter *sorter, const struct entry *entry)
{
    g_byte_array_append(sorter->block, (const guint8 *)entry, entry->size_bytes);
    if (sorter->block->len >= BLOCK_BYTES)
        block_write(sorter);
}

static void run_end(struct sorter *sorter, uint64_t start_offset)
{
    block_write(sorter);
    g_array_append_vals(sorter->runs, &(struct run){start_offset, sorter->scratch.size_bytes}, 1);
}

static int compare_offsets(const void *left, const void *right, void *state)
{
    const struct sorter *sorter = state;
    return sorter->compare(entry_at(sorter->entries, *(const guint *)left)->record,
                           entry_at(sorter->entries, *(const guint *)right)->record);
}

static void spill(struct sorter *sorter)
{
    sorter->compressor = sorter->compressor ?: ZSTD_createCCtx();
    sorter->decompressor = sorter->decompressor ?: ZSTD_createDCtx();
    if (!sorter->compressor || !sorter->decompressor)
        g_error("out of memory");
    g_array_sort_with_data(sorter->order, compare_offsets, sorter);
    uint64_t start_offset = sorter->scratch.size_bytes;
    for (guint i = 0; i < sorter->order->len; i++)
        run_add(sorter, entry_at(sorter->entries, g_array_index(sorter->order, guint, i)));
    run_end(sorter, start_offset);
    g_byte_array_set_size(sorter->entries, 0);
    g_array_set_size(sorter->order, 0);
}

void *sorter_add(struct sorter *sorter, size_t bytes)
{
    size_t entry_bytes = sizeof(struct entry) + (bytes + 7) / 8 * 8;
    if (sorter->order->len > 0 && sorter->entries->len + entry_bytes > sorter->memory_bytes)
        spill(sorter);
    guint offset = sorter->entries->len;
    g_array_append_val(sorter->order, offset);
    g_byte_array_set_size(sorter->entries, offset + entry_bytes);
    struct entry *entry = memset(entry_at(sorter->entries, offset), 0, entry_bytes);
    entry->size_bytes = entry_bytes;
    return entry->record;
}

/* Returns false at the end of its run. */
static bool source_load(struct sorter *sorter, struct source *source)
{
    struct block_header header;
    struct run *rest = &source->rest;
    if (rest->offset == rest->end_offset ||
        !scratch_read(&sorter->scratch, rest->offset, &header, sizeof header))
        return false;
    GByteArray *stored = g_byte_array_set_size(sorter->stored, header.stored_bytes);
    GByteArray *block = g_byte_array_set_size(source->block, header.plain_bytes);
    if (scratch_read(&sorter->scratch, rest->offset + sizeof header, stored->data, stored->len) &&
        ZSTD_decompressDCtx(sorter->decompressor, block->data, block->len, stored->data,
                            stored->len) != block->len)
        sorter->scratch.failure = EIO;
    rest->offset += sizeof header + header.stored_bytes;
    source->at = 0;
    return !sorter->scratch.failure;
}

/* Of equal records, that of the earlier run comes first. */
static bool is_before(const struct sorter *sorter, const struct source *a, const struct source *b)
{
    int order =
        sorter->compare(entry_at(a->block, a->at)->record, entry_at(b->block, b->at)->record);
    return order != 0 ? order < 0 : a->rest.end_offset < b->rest.end_offset;
}

static void sift_down(struct sorter *sorter, guint at)
{
    struct source *heap = (struct source *)sorter->sources->data;
    for (guint child; (child = 2 * at + 1) < sorter->sources->len; at = child) {
        if (child + 1 < sorter->sources->len && is_before(sorter, &heap[child + 1], &heap[child]))
            child++;
        if (!is_before(sorter, &heap[child], &heap[at]))
            return;
        struct source lower = heap[at];
        heap[at] = heap[child];
        heap[child] = lower;
    }
}

static void merge_begin(struct sorter *sorter, const struct run *runs, guint count)
{
    for (guint i = 0; i < count; i++) {
        struct source source = {runs[i], g_byte_array_new(), 0};
        if (source_load(sorter, &source))
            g_array_append_val(sorter->sources, source);
        else
            source_clear(&source);
    }
    for (guint i = sorter->sources->len; i-- > 0;)
        sift_down(sorter, i);
    sorter->is_root_given = false;
}

static struct entry *merge_next(struct sorter *sorter)
{
    struct source *root = (struct source *)sorter->sources->data;
    if (sorter->is_root_given) {
        root->at += entry_at(root->block, root->at)->size_bytes;
        if (root->at == root->block->len && !source_load(sorter, root))
            g_array_remove_index_fast(sorter->sources, 0);
        sift_down(sorter, 0);
    }
    sorter->is_root_given = sorter->sources->len > 0;
    return sorter->is_root_given ? entry_at(root->block, root->at) : NULL;
}

static void merge_neighbours(struct sorter *sorter, guint width)
{
    g_autoptr(GArray) runs = sorter->runs;
    sorter->runs = g_array_new(false, false, sizeof(struct run));
    for (guint i = 0; i < runs->len; i += width) {
        uint64_t start_offset = sorter->scratch.size_bytes;
        merge_begin(sorter, &g_array_index(runs, struct run, i), MIN(width, runs->len - i));
        for (const struct entry *entry; (entry = merge_next(sorter));)
            run_add(sorter, entry);
        run_end(sorter, start_offset);
    }
}

static void begin_reading(struct sorter *sorter)
{
    sorter->is_reading = true;
    if (sorter->runs->len == 0) {
        g_array_sort_with_data(sorter->order, compare_offsets, sorter);
        return;
    }
    spill(sorter);
    g_byte_array_unref(sorter->entries);
    sorter->entries = g_byte_array_new();
    guint width = MAX(2, sorter->memory_bytes / sorter->largest_block_bytes);
    while (sorter->runs->len > width)
        merge_neighbours(sorter, width);
    merge_begin(sorter, (const struct run *)sorter->runs->data, sorter->runs->len);
}

void *sorter_next(struct sorter *sorter)
{
    if (!sorter->is_reading)
        begin_reading(sorter);
    if (sorter->given < sorter->order->len)
        return entry_at(sorter->entries, g_array_index(sorter->order, guint, sorter->given++))
            ->record;
    struct entry *entry = merge_next(sorter);
    return entry ? entry->record : NULL;
}

#include "tool/analysis/heap_pieces.h"

#include "tool/analysis/order.h"
#include "tool/util/sorter.h"

enum {
    SORTER_BYTES = 4 << 20
};

/* Sorted, a block is followed by its own rests. Theirs come later, as ids rise. */
struct entry {
    uint64_t under_id;
    struct heap_block block;
};

struct division {
    struct sorter *entries;
    GHashTable *awaited; /* entries of rests, which have been given their mapping's allocation */
    heap_block_taker *piece;
    void *state;
};

static int compare_places(const struct entry *a, const struct entry *b)
{
    return order_ascending(a->block.thread->process->index, b->block.thread->process->index)
               ?: order_ascending(a->under_id, b->under_id);
}

static bool is_own_entry(const struct entry *entry)
{
    return entry->under_id == entry->block.id;
}

static int compare_entries(const void *left, const void *right)
{
    return compare_places(left, right) ?: is_own_entry(right) - is_own_entry(left);
}

static guint entry_hash(const void *entry)
{
    return g_int64_hash(&((const struct entry *)entry)->under_id);
}

static gboolean entry_equal(const void *left, const void *right)
{
    return compare_places(left, right) == 0;
}

static void entry_add(struct division *division, uint64_t under_id, const struct heap_block *block)
{
    *(struct entry *)sorter_add(division->entries, sizeof(struct entry)) =
        (struct entry){under_id, *block};
}

static void add_block(void *state, const struct heap_block *block)
{
    struct division *division = state;
    if (!g_str_equal(block->allocator, HEAP_MMAP)) {
        division->piece(division->state, block);
        return;
    }
    entry_add(division, block->id, block);
    if (block->is_rest && block->whole_id < block->id)
        entry_add(division, block->whole_id, block);
}

static void rest_await(struct division *division, struct heap_block rest,
                       const struct heap_block *whole)
{
    rest.is_rest = false;
    rest.thread = whole->thread;
    rest.allocated_ns = whole->allocated_ns;
    struct entry entry = {rest.id, rest};
    g_hash_table_add(division->awaited, g_memdup2(&entry, sizeof entry));
}

/* Gives what went of a block when it ended. Returns the entry after those of its rests. */
static const struct entry *block_divide(struct division *division, struct entry entry)
{
    const struct entry *awaited = g_hash_table_lookup(division->awaited, &entry);
    struct heap_block piece = awaited ? awaited->block : entry.block;
    g_hash_table_remove(division->awaited, &entry);

    const struct entry *next;
    while ((next = sorter_next(division->entries)) && entry_equal(next, &entry)) {
        if (piece.is_rest || next->block.weight_bytes > piece.weight_bytes)
            continue;
        piece.size_bytes = piece.weight_bytes -= next->block.weight_bytes;
        rest_await(division, next->block, &piece);
    }
    if (!piece.is_rest)
        division->piece(division->state, &piece);
    return next;
}

bool heap_pieces_read(struct recording *recording, const struct scope *scope,
                      heap_block_taker *piece, void *state, GError **error)
{
    g_autoptr(GHashTable) awaited = g_hash_table_new_full(entry_hash, entry_equal, g_free, NULL);
    struct division division = {sorter_new(compare_entries, SORTER_BYTES), awaited, piece, state};
    bool is_read = heap_blocks_read(recording, scope, add_block, &division, error);
    for (const struct entry *next = is_read ? sorter_next(division.entries) : NULL; next;)
        next = block_divide(&division, *next);
    return sorter_finish(division.entries, is_read ? error : NULL) && is_read;
}

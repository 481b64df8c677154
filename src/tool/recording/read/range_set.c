#include "tool/recording/read/range_set.h"

#include <glib.h>

struct range {
    uint32_t stream;
    uint64_t begin;
    uint64_t end;
};

struct range_set {
    GTree *ranges;         /* keys only; none touches another */
    struct range *latest;  /* the one that was last added to, or NULL */
    uint64_t latest_limit; /* where the one after it begins */
};

static int compare_ranges(const void *a, const void *b, void *unused)
{
    (void)unused;
    const struct range *left = a;
    const struct range *right = b;
    if (left->stream != right->stream)
        return left->stream < right->stream ? -1 : 1;
    return (left->begin > right->begin) - (left->begin < right->begin);
}

struct range_set *range_set_new(void)
{
    struct range_set *set = g_new0(struct range_set, 1);
    set->ranges = g_tree_new_full(compare_ranges, NULL, g_free, NULL);
    return set;
}

void range_set_free(struct range_set *set)
{
    g_tree_destroy(set->ranges);
    g_free(set);
}

static struct range *range_in(GTreeNode *node, uint32_t stream)
{
    struct range *range = node ? g_tree_node_key(node) : NULL;
    return range && range->stream == stream ? range : NULL;
}

/* The last range that begins at or before this position, or NULL. */
static struct range *range_before(GTree *ranges, uint32_t stream, uint64_t position)
{
    GTreeNode *after = g_tree_upper_bound(ranges, &(struct range){stream, position, position});
    return range_in(after ? g_tree_node_previous(after) : g_tree_node_last(ranges), stream);
}

bool range_set_has(const struct range_set *set, uint32_t stream, uint64_t position)
{
    const struct range *range = range_before(set->ranges, stream, position);
    return range && position < range->end;
}

/* The range that touches this position, which is made empty if there is none. */
static struct range *range_at(GTree *ranges, uint32_t stream, uint64_t position)
{
    struct range empty = {stream, position, position};
    struct range *range = range_before(ranges, stream, position);
    if (!range || range->end < position) {
        range = g_memdup2(&empty, sizeof empty);
        g_tree_insert(ranges, range, NULL);
    }
    return range;
}

static uint64_t range_extend(struct range *range, uint64_t end)
{
    uint64_t added = end > range->end ? end - range->end : 0;
    range->end += added;
    return added;
}

uint64_t range_set_add(struct range_set *set, uint32_t stream, uint64_t begin, uint64_t end)
{
    if (end <= begin)
        return 0;
    struct range *range = set->latest;
    if (range && range->stream == stream && range->begin <= begin && begin <= range->end &&
        end < set->latest_limit)
        return range_extend(range, end);

    range = range_at(set->ranges, stream, begin);
    uint64_t added = 0;
    struct range *next;
    while ((next = range_in(g_tree_upper_bound(set->ranges, range), stream)) &&
           next->begin <= end) {
        added += range_extend(range, next->begin);
        range->end = next->end;
        g_tree_remove(set->ranges, next);
    }
    set->latest = range;
    set->latest_limit = next ? next->begin : UINT64_MAX;
    return added + range_extend(range, end);
}

void range_set_each(const struct range_set *set,
                    void (*take)(void *state, uint32_t stream, uint64_t begin, uint64_t end),
                    void *state)
{
    for (GTreeNode *node = g_tree_node_first(set->ranges); node; node = g_tree_node_next(node)) {
        const struct range *range = g_tree_node_key(node);
        take(state, range->stream, range->begin, range->end);
    }
}

static void add_range(void *set, uint32_t stream, uint64_t begin, uint64_t end)
{
    range_set_add(set, stream, begin, end);
}

struct range_set *range_set_copy(const struct range_set *set)
{
    struct range_set *copy = range_set_new();
    range_set_each(set, add_range, copy);
    return copy;
}

uint64_t range_set_holes(const struct range_set *set)
{
    uint64_t holes = 0;
    for (GTreeNode *node = g_tree_node_first(set->ranges); node; node = g_tree_node_next(node)) {
        const struct range *range = g_tree_node_key(node);
        const struct range *before = range_in(g_tree_node_previous(node), range->stream);
        holes += range->begin - (before ? before->end : 0);
    }
    return holes;
}

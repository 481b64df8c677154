/* A treap by address. A node's priority is a hash of its place in the table. */
#include "lib/probes/heap_ranges.h"

#include "lib/core/lock.h"
#include "lib/core/recorder.h"

struct node {
    struct heap_range range;
    uint32_t children[2]; /* lower and higher; 0 for none. The first links free nodes. */
};

static struct table {
    struct lock lock;
    uint32_t root;
    uint32_t first_free;
    uint32_t last_used;
    struct node nodes[1 + HEAP_MAX_RANGES];
} * table;

bool heap_ranges_open(void)
{
    table = recorder_map_private(sizeof *table);
    return table != NULL;
}

static uint32_t priority_of(uint32_t index)
{
    uint32_t bits = index * 0x9e3779b9U;
    bits = (bits ^ bits >> 16) * 0x85ebca6bU;
    return (bits ^ bits >> 13) * 0xc2b2ae35U;
}

/* The link to the lowest node that ends after the address, or NULL. */
static uint32_t *link_after(uintptr_t address)
{
    uint32_t *found = NULL;
    for (uint32_t *link = &table->root; *link != 0;) {
        struct node *node = &table->nodes[*link];
        bool is_below = node->range.end <= address;
        if (!is_below)
            found = link;
        link = &node->children[is_below];
    }
    return found;
}

static uint32_t *link_matching(const struct heap_range_query *query)
{
    uint32_t *link = query->start < query->end ? link_after(query->start) : NULL;
    while (link != NULL && table->nodes[*link].range.start < query->end) {
        const struct heap_range *range = &table->nodes[*link].range;
        if (range->stamp < query->before_stamp &&
            !(range->is_reserved ? query->skips_reserved : query->skips_accessible))
            return link;
        link = link_after(range->end);
    }
    return NULL;
}

static void node_insert(uint32_t index)
{
    struct node *added = &table->nodes[index];
    uint32_t *link = &table->root;
    while (*link != 0 && priority_of(*link) > priority_of(index))
        link = &table->nodes[*link].children[table->nodes[*link].range.start < added->range.start];

    /* The tree that was there is divided between the new node's sides. */
    uint32_t *sides[2] = {&added->children[0], &added->children[1]};
    for (uint32_t rest = *link; rest != 0;) {
        bool is_higher = table->nodes[rest].range.start > added->range.start;
        *sides[is_higher] = rest;
        sides[is_higher] = &table->nodes[rest].children[!is_higher];
        rest = *sides[is_higher];
    }
    *sides[0] = *sides[1] = 0;
    *link = index;
}

static void node_remove(uint32_t *link)
{
    uint32_t index = *link;
    uint32_t *sides = table->nodes[index].children;
    while (sides[0] != 0 && sides[1] != 0) {
        bool is_higher = priority_of(sides[1]) > priority_of(sides[0]);
        *link = sides[is_higher];
        link = &table->nodes[*link].children[!is_higher];
        sides[is_higher] = *link;
    }
    *link = sides[0] ?: sides[1];
    sides[0] = table->first_free;
    table->first_free = index;
}

/* Returns 0 if there is no room. */
static uint32_t node_allocate(void)
{
    uint32_t index = table->first_free;
    if (index != 0)
        table->first_free = table->nodes[index].children[0];
    else if (table->last_used < HEAP_MAX_RANGES)
        index = ++table->last_used;
    return index;
}

enum heap_range_outcome heap_ranges_add(const struct heap_range *range)
{
    lock_take(&table->lock, LOCK_MAPPINGS);
    const uint32_t *next = link_after(range->start);
    bool overlaps = next != NULL && table->nodes[*next].range.start < range->end;
    uint32_t index = overlaps ? 0 : node_allocate();
    if (index != 0) {
        table->nodes[index].range = *range;
        node_insert(index);
    }
    lock_give(&table->lock, LOCK_MAPPINGS);
    return overlaps ? HEAP_RANGE_OVERLAPS : index == 0 ? HEAP_RANGE_NO_ROOM : HEAP_RANGE_ADDED;
}

bool heap_ranges_find(const struct heap_range_query *query, struct heap_range *range)
{
    lock_take(&table->lock, LOCK_MAPPINGS);
    const uint32_t *link = link_matching(query);
    if (link != NULL)
        *range = table->nodes[*link].range;
    lock_give(&table->lock, LOCK_MAPPINGS);
    return link != NULL;
}

/* Returns false if there is no room. */
static bool rest_keep(struct heap_range *rest, const struct heap_range *whole, uintptr_t start,
                      uintptr_t end)
{
    uint32_t index = node_allocate();
    if (index == 0)
        return false;
    *rest = *whole;
    rest->start = start;
    rest->end = end;
    rest->sample.size_bytes = end - start;
    rest->sample.id = whole->sample.id != 0 ? heap_sample_next_id() : 0;
    table->nodes[index].range = *rest;
    node_insert(index);
    return true;
}

bool heap_ranges_cut(const struct heap_range_query *query, struct heap_range_cut *cut)
{
    lock_take(&table->lock, LOCK_MAPPINGS);
    uint32_t *link = link_matching(query);
    if (link != NULL) {
        *cut = (struct heap_range_cut){.whole = table->nodes[*link].range};
        const struct heap_range *whole = &cut->whole;
        node_remove(link);
        if (whole->start < query->start)
            cut->rest_count += rest_keep(&cut->rests[0], whole, whole->start, query->start);
        if (whole->end > query->end) {
            cut->lacked_room =
                !rest_keep(&cut->rests[cut->rest_count], whole, query->end, whole->end);
            cut->rest_count += !cut->lacked_room;
        }
    }
    lock_give(&table->lock, LOCK_MAPPINGS);
    return link != NULL;
}

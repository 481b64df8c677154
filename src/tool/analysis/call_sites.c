#include "tool/analysis/call_sites.h"

#include "tool/analysis/order.h"
#include "tool/util/trie.h"

#include <string.h>

struct call_sites {
    uint32_t room;
    struct trie keys; /* an edge is a node and a frame, and leads to its index in `all` plus 1 */
    GArray *all;
};

struct call_sites *call_sites_new(uint32_t room)
{
    struct call_sites sites = {room, trie_new(),
                               g_array_new(false, false, sizeof(struct call_site))};
    return g_memdup2(&sites, sizeof sites);
}

void call_sites_free(struct call_sites *sites)
{
    if (!sites)
        return;
    trie_clear(&sites->keys);
    g_array_unref(sites->all);
    g_free(sites);
}

void call_sites_add(struct call_sites *sites, uint32_t node, const struct frame *frame,
                    uint64_t weight)
{
    if (!frame->file || frame->line == 0)
        return;
    uint32_t key = trie_find(&sites->keys, node, frame->index);
    if (key) {
        g_array_index(sites->all, struct call_site, key - 1).weight += weight;
    } else if (sites->all->len < sites->room) {
        trie_add(&sites->keys, node, frame->index);
        struct call_site site = {node, frame->line, frame->file, weight};
        g_array_append_val(sites->all, site);
    }
}

static int compare_places(const void *left, const void *right)
{
    const struct call_site *a = left;
    const struct call_site *b = right;
    return order_ascending(a->node, b->node) ?: strcmp(a->file, b->file) ?: order_ascending(a->line, b->line);
}

static int compare_weights(const void *left, const void *right)
{
    const struct call_site *a = left;
    const struct call_site *b = right;
    return order_ascending(a->node, b->node) ?: order_descending(a->weight, b->weight);
}

void call_sites_settle(struct call_sites *sites, const uint32_t *numbers)
{
    struct call_site *all = (struct call_site *)sites->all->data;
    for (guint i = 0; numbers && i < sites->all->len; i++)
        all[i].node = numbers[all[i].node];
    g_array_sort(sites->all, compare_places);
    guint kept = 0;
    for (guint i = 0; i < sites->all->len; i++) {
        if (kept > 0 && compare_places(&all[kept - 1], &all[i]) == 0)
            all[kept - 1].weight += all[i].weight;
        else
            all[kept++] = all[i];
    }
    g_array_set_size(sites->all, kept);
    g_array_sort(sites->all, compare_weights);
}

const struct call_site *call_sites_of(const struct call_sites *sites, uint32_t node, size_t *count)
{
    const struct call_site *all = (const struct call_site *)sites->all->data;
    guint first = 0;
    for (guint end = sites->all->len; first < end;) {
        guint middle = first + (end - first) / 2;
        if (all[middle].node < node)
            first = middle + 1;
        else
            end = middle;
    }
    *count = 0;
    while (first + *count < sites->all->len && all[first + *count].node == node)
        ++*count;
    return *count > 0 ? all + first : NULL;
}

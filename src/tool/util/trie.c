#include "tool/util/trie.h"

enum {
    FIRST_SLOT_BITS = 8
};

struct trie trie_new(void)
{
    return (struct trie){
        .edges = g_array_set_size(g_array_new(false, true, sizeof(struct trie_edge)), 1),
        .slots = g_new0(uint32_t, 1U << FIRST_SLOT_BITS),
        .slot_bits = FIRST_SLOT_BITS,
    };
}

void trie_clear(struct trie *trie)
{
    g_array_unref(trie->edges);
    g_free(trie->slots);
}

/* The slot that has the edge, or the free one where it belongs. */
static uint32_t *slot_of(const struct trie *trie, struct trie_edge edge)
{
    const uint64_t odd = UINT64_C(0x9e3779b97f4a7c15);
    size_t mask = ((size_t)1 << trie->slot_bits) - 1;
    size_t at = (edge.label * odd + edge.parent) * odd >> (64 - trie->slot_bits);
    for (; trie->slots[at] != 0; at = (at + 1) & mask) {
        struct trie_edge held = trie_edge(trie, trie->slots[at]);
        if (held.parent == edge.parent && held.label == edge.label)
            break;
    }
    return &trie->slots[at];
}

uint32_t trie_find(const struct trie *trie, uint32_t parent, uint32_t label)
{
    return *slot_of(trie, (struct trie_edge){parent, label});
}

static void slots_double(struct trie *trie)
{
    g_free(trie->slots);
    trie->slots = g_new0(uint32_t, (size_t)1 << ++trie->slot_bits);
    for (uint32_t node = 1; node < trie_count(trie); node++)
        *slot_of(trie, trie_edge(trie, node)) = node;
}

uint32_t trie_add(struct trie *trie, uint32_t parent, uint32_t label)
{
    uint32_t node = trie_count(trie);
    if (node > ((size_t)5 << trie->slot_bits) / 8)
        slots_double(trie);
    struct trie_edge edge = {parent, label};
    g_array_append_val(trie->edges, edge);
    return *slot_of(trie, edge) = node;
}

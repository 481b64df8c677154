/* The shape of a tree whose edges are numbers, in about 16 bytes a node.
 *
 * Node 0 is the root, and the others are numbered as they are added, so a parent comes before its
 * children. Owners keep what else they know of a node in arrays.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct trie_edge {
    uint32_t parent;
    uint32_t label;
};

struct trie {
    GArray *edges;   /* by node: the struct trie_edge that leads to it */
    uint32_t *slots; /* a hash table of nodes, with linear probing; 0 is free */
    unsigned slot_bits;
};

struct trie trie_new(void);
void trie_clear(struct trie *trie);

/* Returns 0 if there is no such child. */
uint32_t trie_find(const struct trie *trie, uint32_t parent, uint32_t label);

/* The child must be new. */
uint32_t trie_add(struct trie *trie, uint32_t parent, uint32_t label);

static inline uint32_t trie_count(const struct trie *trie)
{
    return trie->edges->len;
}

static inline struct trie_edge trie_edge(const struct trie *trie, uint32_t node)
{
    return g_array_index(trie->edges, struct trie_edge, node);
}

/* A path is cut where it gets lighter than a threshold, which doubles until few enough are left. */
#include "tool/analysis/flames.h"

struct thinning {
    struct flames *flames;
    GHashTable **layers;
    size_t count;
    GHashTable *totals; /* a layer, of the weight at and under each node */
    GHashTable *selves; /* the same by the index of a name, of the weight that ends there */
    uint64_t threshold;
};

/* What is left of a path. */
struct stump {
    uint32_t node;
    bool is_cut;
    const struct flame_name *leaf; /* what follows the cut; may be NULL */
};

static uint64_t weight_at(GHashTable *layer, uint32_t key)
{
    return GPOINTER_TO_SIZE(g_hash_table_lookup(layer, GUINT_TO_POINTER(key)));
}

static void weigh(struct thinning *thinning, GHashTable *layer)
{
    uint32_t node;
    uint64_t weight;
    LAYER_EACH(layer, node, weight) {
        layer_add(thinning->selves, flames_at(thinning->flames, node)->name->index, weight);
        for (; node != 0; node = flames_at(thinning->flames, node)->parent)
            layer_add(thinning->totals, node, weight);
        layer_add(thinning->totals, 0, weight);
    }
}

static struct stump stump_of(const struct thinning *thinning, uint32_t node)
{
    const struct flame_name *leaf = flames_at(thinning->flames, node)->name;
    uint32_t kept = node;
    while (kept != 0 && weight_at(thinning->totals, kept) < thinning->threshold)
        kept = flames_at(thinning->flames, kept)->parent;
    bool is_heavy = weight_at(thinning->selves, leaf->index) >= thinning->threshold;
    return (struct stump){kept, kept != node, is_heavy ? leaf : NULL};
}

static size_t count_nodes(const struct thinning *thinning)
{
    uint32_t node;
    uint64_t weight;
    g_autoptr(GHashTable) cuts = g_hash_table_new(NULL, NULL);
    for (size_t i = 0; i < thinning->count; i++) {
        LAYER_EACH(thinning->layers[i], node, weight) {
            struct stump stump = stump_of(thinning, node);
            uint64_t key = (uint64_t)stump.node * thinning->flames->names->len +
                           (stump.leaf ? stump.leaf->index : 0);
            if (stump.is_cut)
                g_hash_table_add(cuts, GSIZE_TO_POINTER(key));
        }
    }
    size_t count = g_hash_table_size(cuts);
    LAYER_EACH(thinning->totals, node, weight)
        count += weight >= thinning->threshold;
    return count;
}

static void cut(const struct thinning *thinning, GHashTable **layer)
{
    struct flames *flames = thinning->flames;
    g_autoptr(GHashTable) whole = *layer;
    *layer = layer_new();
    uint32_t node;
    uint64_t weight;
    LAYER_EACH(whole, node, weight) {
        struct stump stump = stump_of(thinning, node);
        if (stump.is_cut)
            node = flames_child(flames, stump.node, flames_name(flames, "[…]", FLAME_GAP));
        layer_add(*layer,
                  stump.is_cut && stump.leaf ? flames_child(flames, node, stump.leaf) : node,
                  weight);
    }
}

bool layers_thin(struct flames *flames, GHashTable **layers, size_t count, size_t max_nodes)
{
    g_autoptr(GHashTable) totals = layer_new();
    g_autoptr(GHashTable) selves = layer_new();
    struct thinning thinning = {flames, layers, count, totals, selves, 0};
    for (size_t i = 0; i < count; i++)
        weigh(&thinning, layers[i]);
    if (g_hash_table_size(totals) <= max_nodes)
        return false;

    uint64_t total = weight_at(totals, 0);
    thinning.threshold = total / max_nodes / 2 + 1;
    while (thinning.threshold < total / 2 && count_nodes(&thinning) > max_nodes)
        thinning.threshold *= 2;
    for (size_t i = 0; i < count; i++)
        cut(&thinning, &layers[i]);
    return true;
}

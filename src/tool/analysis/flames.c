/* Merges stacks by name into the tree of a flame graph, and prunes it to a size that can be
 * drawn. */
#include "tool/analysis/flames.h"

#include "tool/analysis/order.h"
#include "tool/util/short_names.h"
#include "tool/util/text.h"

enum {
    NAME_MAX_COLUMNS = 300,
    MEMO_STEP = 16, /* callers are remembered at every such depth */
    MAX_NODES_WITH_LEAVES = 600000,
};

struct charging {
    struct flames *flames;
    GHashTable *layer;
};

struct flames *flames_new(void)
{
    struct flames *flames = g_new(struct flames, 1);
    *flames = (struct flames){
        .nodes = trie_new(),
        .names = g_ptr_array_new_with_free_func(g_free),
        .names_by_text = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .nodes_by_stack = g_hash_table_new(NULL, NULL),
    };
    flames_name(flames, "all", FLAME_GAP);
    g_hash_table_remove_all(flames->names_by_text);
    return flames;
}

void flames_free(struct flames *flames)
{
    trie_clear(&flames->nodes);
    g_ptr_array_unref(flames->names);
    g_hash_table_destroy(flames->names_by_text);
    g_hash_table_destroy(flames->nodes_by_stack);
    g_free(flames);
}

const struct flame_name *flames_name(struct flames *flames, const char *text, enum flame_kind kind)
{
    struct flame_name *name = g_hash_table_lookup(flames->names_by_text, text);
    if (name)
        return name;
    g_autofree char *shorter =
        text_width(text) > NAME_MAX_COLUMNS ? names_shorten(text, NAME_MAX_COLUMNS) : NULL;
    g_autofree char *shown = text_cut(shorter ?: text, NAME_MAX_COLUMNS);
    name = g_malloc(sizeof *name + strlen(shown) + 1);
    *name = (struct flame_name){flames->names->len, kind};
    g_stpcpy(name->text, shown);
    g_ptr_array_add(flames->names, name);
    g_hash_table_insert(flames->names_by_text, g_strdup(text), name);
    return name;
}

uint32_t flames_child(struct flames *flames, uint32_t parent, const struct flame_name *name)
{
    return trie_find(&flames->nodes, parent, name->index)
               ?: trie_add(&flames->nodes, parent, name->index);
}

static enum flame_kind kind_of(const struct function *function)
{
    if (function->kind != FUNCTION_NATIVE)
        return FLAME_GAP;
    return function->module && strstr(function->module->name, ".so") ? FLAME_LIBRARY
                                                                     : FLAME_PROGRAM;
}

static const struct flame_name *name_of(struct flames *flames, const struct function *function)
{
    return flames_name(flames, function->name, kind_of(function));
}

static uint32_t node_of(struct flames *flames, const struct stack *stack, bool is_innermost)
{
    void *known = NULL;
    if (!stack || g_hash_table_lookup_extended(flames->nodes_by_stack, stack, NULL, &known))
        return GPOINTER_TO_UINT(known);
    uint32_t node = node_of(flames, stack->caller, false);
    if (stack->frame->function->kind != FUNCTION_ZONE)
        node = flames_child(flames, node, name_of(flames, stack->frame->function));
    if (is_innermost || stack->depth % MEMO_STEP == 0)
        g_hash_table_insert(flames->nodes_by_stack, (void *)stack, GUINT_TO_POINTER(node));
    return node;
}

static uint32_t gap_under(struct flames *flames, const struct stack *kept)
{
    return flames_child(flames, node_of(flames, kept, true), name_of(flames, &CALL_GAP));
}

static uint32_t node_of_passing(struct flames *flames, const struct stack *stack)
{
    uint32_t gap = gap_under(flames, stack_kept_part(stack));
    while (stack->caller && stack->frame->function->kind == FUNCTION_ZONE)
        stack = stack->caller;
    const struct flame_name *leaf = name_of(flames, stack->frame->function);
    if (flames_count(flames) < MAX_NODES_WITH_LEAVES)
        return flames_child(flames, gap, leaf);
    return trie_find(&flames->nodes, gap, leaf->index) ?: gap;
}

uint32_t flames_of_stack(struct flames *flames, const struct stack *stack, const char *state)
{
    uint32_t node =
        stack_is_passing(stack) ? node_of_passing(flames, stack) : node_of(flames, stack, true);
    if (state)
        return flames_child(flames, node, flames_name(flames, state, FLAME_STATE));
    return node ?: flames_child(flames, 0, flames_name(flames, "[unknown]", FLAME_GAP));
}

GHashTable *layer_new(void)
{
    return g_hash_table_new(NULL, NULL);
}

void layer_add(GHashTable *layer, uint32_t node, uint64_t weight)
{
    weight += GPOINTER_TO_SIZE(g_hash_table_lookup(layer, GUINT_TO_POINTER(node)));
    if (weight > 0)
        g_hash_table_insert(layer, GUINT_TO_POINTER(node), GSIZE_TO_POINTER(weight));
}

struct layer_walk layer_walk(GHashTable *layer)
{
    struct layer_walk walk;
    g_hash_table_iter_init(&walk.iterator, layer);
    return walk;
}

bool layer_next(struct layer_walk *walk, uint32_t *node, uint64_t *weight)
{
    void *key;
    void *value;
    if (!g_hash_table_iter_next(&walk->iterator, &key, &value))
        return false;
    *node = GPOINTER_TO_UINT(key);
    *weight = GPOINTER_TO_SIZE(value);
    return true;
}

uint64_t *layers_totals(const struct flames *flames, GHashTable *const *layers, size_t count)
{
    uint64_t *totals = g_new0(uint64_t, flames_count(flames));
    uint32_t node;
    uint64_t weight;
    for (size_t i = 0; i < count; i++) {
        LAYER_EACH(layers[i], node, weight)
            totals[node] += weight;
    }
    for (node = flames_count(flames) - 1; node > 0; node--)
        totals[flames_at(flames, node).parent] += totals[node];
    return totals;
}

static void add_charge(void *state, const struct charge *charge)
{
    const struct charging *charging = state;
    layer_add(
        charging->layer,
        flames_of_stack(charging->flames, charge->whole_stack ?: charge->stack, charge->state),
        charge->amount);
}

GHashTable *layer_of_view(struct flames *flames, const struct stack_view *view,
                          struct recording *recording, const struct scope *scope, GError **error)
{
    struct charging charging = {flames, layer_new()};
    if (!stack_view_read(view, recording, scope,
                         &(struct charge_sink){.state = &charging, .add = add_charge}, error))
        g_clear_pointer(&charging.layer, g_hash_table_destroy);
    return charging.layer;
}

void layer_add_profile(GHashTable *layer, struct flames *flames, const struct profile *profile,
                       double scale)
{
    void *const *stacks = profile->recording->stacks->pdata;
    for (guint i = 0; i < profile->weights->len; i++) {
        double weight = (double)g_array_index(profile->weights, uint64_t, i);
        if (weight > 0)
            layer_add(layer, flames_of_stack(flames, stacks[i], NULL), (uint64_t)(weight * scale));
    }
    for (guint i = 0; i < profile->gaps->len; i++) {
        double weight = (double)g_array_index(profile->gaps, uint64_t, i);
        if (weight > 0)
            layer_add(layer, gap_under(flames, i > 0 ? stacks[i - 1] : NULL),
                      (uint64_t)(weight * scale));
    }
}

/* Pruning. A path is cut where it gets lighter than a threshold, which doubles until few enough are
 * left. */

struct thinning {
    struct flames *flames;
    GHashTable **layers;
    size_t count;
    uint64_t *totals;   /* by node, of those that there were before any cut */
    GArray *used;       /* uint32_t: the nodes that have a total */
    GHashTable *selves; /* a layer by the index of a name, of the weight that ends there */
    uint64_t threshold;
};

/* What is left of a path. */
struct cut_path {
    uint32_t node;
    bool is_cut;
    const struct flame_name *leaf; /* what follows the cut; may be NULL */
};

static uint64_t weight_at(GHashTable *layer, uint32_t key)
{
    return GPOINTER_TO_SIZE(g_hash_table_lookup(layer, GUINT_TO_POINTER(key)));
}

/* Marks the nodes on the way with a total of 1, which sum_totals() takes off. */
static void weigh(struct thinning *thinning, GHashTable *layer)
{
    uint32_t leaf;
    uint64_t weight;
    LAYER_EACH(layer, leaf, weight) {
        layer_add(thinning->selves, flames_at(thinning->flames, leaf).name->index, weight);
        for (uint32_t node = leaf; thinning->totals[node] == 0;
             node = flames_at(thinning->flames, node).parent) {
            thinning->totals[node] = 1;
            g_array_append_val(thinning->used, node);
        }
        thinning->totals[leaf] += weight;
    }
}

static int compare_descending(const void *left, const void *right)
{
    return order_descending(*(const uint32_t *)left, *(const uint32_t *)right);
}

/* Only over the layers' own nodes, as a page has many small layers in one large tree. */
static void sum_totals(struct thinning *thinning)
{
    g_array_sort(thinning->used, compare_descending);
    for (guint i = 0; i < thinning->used->len; i++) {
        uint32_t node = g_array_index(thinning->used, uint32_t, i);
        thinning->totals[node]--;
        if (node != 0)
            thinning->totals[flames_at(thinning->flames, node).parent] += thinning->totals[node];
    }
}

static struct cut_path cut_path_of(const struct thinning *thinning, uint32_t node)
{
    const struct flame_name *leaf = flames_at(thinning->flames, node).name;
    uint32_t kept = node;
    while (kept != 0 && thinning->totals[kept] < thinning->threshold)
        kept = flames_at(thinning->flames, kept).parent;
    bool is_heavy = weight_at(thinning->selves, leaf->index) >= thinning->threshold;
    return (struct cut_path){kept, kept != node, is_heavy ? leaf : NULL};
}

static bool is_too_many(const struct thinning *thinning, size_t max_nodes)
{
    size_t heavy = 0;
    for (guint i = 0; i < thinning->used->len; i++)
        heavy +=
            thinning->totals[g_array_index(thinning->used, uint32_t, i)] >= thinning->threshold;
    uint32_t node;
    uint64_t weight;
    g_autoptr(GHashTable) cuts = g_hash_table_new(NULL, NULL);
    for (size_t i = 0; i < thinning->count; i++) {
        LAYER_EACH(thinning->layers[i], node, weight) {
            struct cut_path cut_path = cut_path_of(thinning, node);
            uint64_t key = (uint64_t)cut_path.node * thinning->flames->names->len +
                           (cut_path.leaf ? cut_path.leaf->index : 0);
            if (cut_path.is_cut)
                g_hash_table_add(cuts, GSIZE_TO_POINTER(key));
            if (heavy + g_hash_table_size(cuts) > max_nodes)
                return true;
        }
    }
    return false;
}

static void cut_layer(const struct thinning *thinning, GHashTable **layer)
{
    struct flames *flames = thinning->flames;
    g_autoptr(GHashTable) whole = *layer;
    *layer = layer_new();
    uint32_t node;
    uint64_t weight;
    LAYER_EACH(whole, node, weight) {
        struct cut_path cut_path = cut_path_of(thinning, node);
        if (cut_path.is_cut)
            node = flames_child(flames, cut_path.node, flames_name(flames, "[…]", FLAME_GAP));
        layer_add(*layer,
                  cut_path.is_cut && cut_path.leaf ? flames_child(flames, node, cut_path.leaf)
                                                   : node,
                  weight);
    }
}

bool layers_thin(struct flames *flames, GHashTable **layers, size_t count, size_t max_nodes)
{
    g_autofree uint64_t *totals = g_new0(uint64_t, flames_count(flames));
    g_autoptr(GArray) used = g_array_new(false, false, sizeof(uint32_t));
    g_autoptr(GHashTable) selves = layer_new();
    struct thinning thinning = {flames, layers, count, totals, used, selves, 0};
    for (size_t i = 0; i < count; i++)
        weigh(&thinning, layers[i]);
    if (used->len <= max_nodes)
        return false;

    sum_totals(&thinning);
    uint64_t total = totals[0];
    thinning.threshold = total / max_nodes / 2 + 1;
    while (thinning.threshold < total / 2 && is_too_many(&thinning, max_nodes))
        thinning.threshold *= 2;
    for (size_t i = 0; i < count; i++)
        cut_layer(&thinning, &layers[i]);
    return true;
}

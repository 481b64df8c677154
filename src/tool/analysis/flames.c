/* Merges stacks into the tree of a flame graph, and prunes it to a size that can be
 * drawn. */
#include "tool/analysis/flames.h"

#include "tool/analysis/order.h"
#include "tool/util/short_names.h"
#include "tool/util/text.h"

enum {
    MEMO_STEP = 16, /* callers are remembered at every such depth */
    MAX_NODES_WITH_LEAVES = 600000,
    NODES_PER_LEAF = 16, /* that thinning must have room for, to keep every leaf */
};

static guint variant_hash(const void *key)
{
    const struct flame_name *name = key;
    return name->function->index * 31 + g_direct_hash(name->file);
}

static gboolean variant_equal(const void *left, const void *right)
{
    const struct flame_name *a = left;
    const struct flame_name *b = right;
    return a->function == b->function && a->file == b->file && a->owner == b->owner &&
           a->is_inlined == b->is_inlined;
}

struct flames *flames_new(void)
{
    struct flames *flames = g_new(struct flames, 1);
    *flames = (struct flames){
        .nodes = trie_new(),
        .names = g_ptr_array_new_with_free_func(g_free),
        .texts = g_string_chunk_new(4096),
        .names_by_text = g_hash_table_new(g_str_hash, g_str_equal),
        .names_by_function = g_hash_table_new(NULL, NULL),
        .names_by_frame = g_hash_table_new(NULL, NULL),
        .variants = g_hash_table_new(variant_hash, variant_equal),
        .plain_nodes = g_hash_table_new(NULL, NULL),
        .nodes_by_stack = g_hash_table_new(NULL, NULL),
    };
    flames_name(flames, "all", FLAME_GAP);
    g_hash_table_remove_all(flames->names_by_text);
    return flames;
}

struct flames *flames_new_by_function(void)
{
    struct flames *flames = flames_new();
    flames->is_by_function = true;
    return flames;
}

void flames_free(struct flames *flames)
{
    trie_clear(&flames->nodes);
    g_ptr_array_unref(flames->names);
    g_string_chunk_free(flames->texts);
    g_hash_table_destroy(flames->names_by_text);
    g_hash_table_destroy(flames->names_by_function);
    g_hash_table_destroy(flames->names_by_frame);
    g_hash_table_destroy(flames->variants);
    g_hash_table_destroy(flames->plain_nodes);
    g_hash_table_destroy(flames->nodes_by_stack);
    g_free(flames);
}

/* Names. */

static struct flame_name *name_add(struct flames *flames, struct flame_name model)
{
    struct flame_name *name = g_memdup2(&model, sizeof model);
    name->index = flames->names->len;
    name->plain = model.plain ?: name;
    g_ptr_array_add(flames->names, name);
    return name;
}

const struct flame_name *flames_name(struct flames *flames, const char *text, enum flame_kind kind)
{
    struct flame_name *name = g_hash_table_lookup(flames->names_by_text, text);
    if (name)
        return name;
    char *copy = g_string_chunk_insert(flames->texts, text);
    name = name_add(flames, (struct flame_name){.kind = kind, .text = copy});
    g_hash_table_insert(flames->names_by_text, copy, name);
    return name;
}

char *flame_name_abridge(const struct flame_name *name, size_t columns)
{
    const char *text = name->text;
    g_autofree char *shorter = text_width(text) > columns ? names_shorten(text, columns) : NULL;
    return text_cut(shorter ?: text, columns);
}

static enum flame_kind kind_of(const struct function *function)
{
    if (function->kind != FUNCTION_NATIVE)
        return FLAME_GAP;
    if (function_is_interpreted(function))
        return function->module->origin == FILE_OF_USER ? FLAME_PROGRAM : FLAME_LIBRARY;
    return function->module && strstr(function->module->name, ".so") ? FLAME_LIBRARY
                                                                     : FLAME_PROGRAM;
}

static const struct flame_name *variant_of(struct flames *flames, struct flame_name model)
{
    struct flame_name *name = g_hash_table_lookup(flames->variants, &model);
    if (name)
        return name;
    model.kind = kind_of(model.function);
    model.text = model.function->name;
    model.plain = g_hash_table_lookup(flames->names_by_function, model.function);
    name = name_add(flames, model);
    g_hash_table_add(flames->variants, name);
    if (!model.plain)
        g_hash_table_insert(flames->names_by_function, (void *)model.function, name);
    return name;
}

static bool has_variants(const struct flames *flames, const struct function *function)
{
    return flames->is_by_function && function->kind == FUNCTION_NATIVE;
}

const struct flame_name *flames_name_of_function(struct flames *flames,
                                                 const struct function *function)
{
    if (!has_variants(flames, function))
        return flames_name(flames, function->name, kind_of(function));
    return g_hash_table_lookup(flames->names_by_function, function)
               ?: variant_of(flames, (struct flame_name){.function = function,
                                                         function->file,
                                                         function_source_ownership(function)});
}

static const struct flame_name *name_of(struct flames *flames, const struct frame *frame)
{
    const struct flame_name *name = g_hash_table_lookup(flames->names_by_frame, frame);
    if (name)
        return name;
    if (has_variants(flames, frame->function))
        name = variant_of(flames, (struct flame_name){.function = frame->function,
                                                      frame->file,
                                                      frame_source_ownership(frame),
                                                      frame->inline_depth > 0});
    else
        name = flames_name_of_function(flames, frame->function);
    g_hash_table_insert(flames->names_by_frame, (void *)frame, (void *)name);
    return name;
}

/* Nodes. */

static uint32_t plain_node(const struct flames *flames, uint32_t node)
{
    return GPOINTER_TO_UINT(g_hash_table_lookup(flames->plain_nodes, GUINT_TO_POINTER(node)))
               ?: node;
}

uint32_t flames_child(struct flames *flames, uint32_t parent, const struct flame_name *name)
{
    uint32_t node = trie_find(&flames->nodes, parent, name->index);
    if (node)
        return node;
    node = trie_add(&flames->nodes, parent, name->index);
    uint32_t plain_parent = plain_node(flames, parent);
    if (plain_parent != parent || name->plain != name)
        g_hash_table_insert(flames->plain_nodes, GUINT_TO_POINTER(node),
                            GUINT_TO_POINTER(flames_child(flames, plain_parent, name->plain)));
    return node;
}

/* That child or its plain variant; 0 if there is neither. */
static uint32_t child_find(const struct flames *flames, uint32_t parent,
                           const struct flame_name *name)
{
    return trie_find(&flames->nodes, parent, name->index)
               ?: trie_find(&flames->nodes, plain_node(flames, parent), name->plain->index);
}

static uint32_t node_of(struct flames *flames, const struct stack *stack, bool is_innermost)
{
    void *known = NULL;
    if (!stack || g_hash_table_lookup_extended(flames->nodes_by_stack, stack, NULL, &known))
        return GPOINTER_TO_UINT(known);
    uint32_t node = node_of(flames, stack->caller, false);
    if (stack->frame->function->kind != FUNCTION_ZONE)
        node = flames_child(flames, node, name_of(flames, stack->frame));
    if (is_innermost || stack->depth % MEMO_STEP == 0)
        g_hash_table_insert(flames->nodes_by_stack, (void *)stack, GUINT_TO_POINTER(node));
    return node;
}

/* A stack loses its frames from the first address that was not kept, although the tree may have a
 * node for that function from its other addresses. Returns whether the tree has all of them. */
static bool follow_passing(struct flames *flames, const struct stack *stack, uint32_t *node)
{
    if (!stack_is_passing(stack)) {
        *node = node_of(flames, stack, true);
        return true;
    }
    if (!follow_passing(flames, stack->caller, node))
        return false;
    if (stack->frame->function->kind == FUNCTION_ZONE)
        return true;
    uint32_t child = child_find(flames, *node, name_of(flames, stack->frame));
    *node = child ?: *node;
    return child != 0;
}

static uint32_t node_of_passing(struct flames *flames, const struct stack *stack)
{
    uint32_t node;
    if (follow_passing(flames, stack, &node))
        return node;
    uint32_t gap = flames_child(flames, node, flames_name_of_function(flames, &CALL_GAP));
    const struct flame_name *leaf = name_of(flames, stack_skip_zones(stack)->frame);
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

/* Layers. */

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

struct charging {
    struct flames *flames;
    GHashTable *layer;
    struct profile *profile; /* may be NULL */
    double scale;
    bool has_passing;
};

/* Passing stacks wait for the second pass, when the tree has every path that it will have. */
static void charge_first(void *state, const struct charge *charge)
{
    struct charging *charging = state;
    const struct stack *stack = charge->whole_stack ?: charge->stack;
    if (charging->profile)
        profile_add(charging->profile, stack, charge->amount);
    charging->has_passing |= stack_is_passing(stack);
    if (stack_is_passing(stack))
        node_of(charging->flames, stack_kept_part(stack), true);
    else
        layer_add(charging->layer, flames_of_stack(charging->flames, stack, charge->state),
                  charge->amount);
}

static void charge_second(void *state, const struct charge *charge)
{
    const struct charging *charging = state;
    layer_add(
        charging->layer,
        flames_of_stack(charging->flames, charge->whole_stack ?: charge->stack, charge->state),
        charge->amount);
}

GHashTable *layer_of_view(struct flames *flames, const struct view_question *question,
                          GError **error)
{
    g_autoptr(GHashTable) layer = layer_new();
    struct charging charging = {flames, layer, .profile = question->profile};
    struct charge_sink sink = {.state = &charging, .add = charge_first};
    if (!stack_view_read(question->view, question->recording, question->scope, &sink, error))
        return NULL;
    if (charging.has_passing) {
        g_hash_table_remove_all(layer);
        sink.add = charge_second;
        if (!stack_view_read(question->view, question->recording, question->scope, &sink, error))
            return NULL;
    }
    return g_steal_pointer(&layer);
}

void flames_add_paths(struct flames *flames, const struct profile *profile)
{
    const GPtrArray *stacks = profile->recording->stacks;
    for (guint i = 0; i < stacks->len; i++) {
        if (weights_at(profile->weights, i) > 0 || weights_at(profile->gaps, i + 1) > 0)
            node_of(flames, stacks->pdata[i], true);
    }
}

static void charge_stack(void *state, const struct stack *stack, uint64_t weight)
{
    const struct charging *charging = state;
    layer_add(charging->layer, flames_of_stack(charging->flames, stack, NULL),
              (uint64_t)((double)weight * charging->scale));
}

GHashTable *layer_of_profile(struct flames *flames, const struct profile_source *source,
                             double scale, GError **error)
{
    g_autoptr(GHashTable) layer = layer_new();
    struct charging charging = {flames, layer, .scale = scale};
    return profile_visit(source, charge_stack, &charging, error) ? g_steal_pointer(&layer) : NULL;
}

/* Pruning. A path is cut where it gets lighter than a threshold, which doubles until few enough are
 * left. */

struct thinning {
    struct flames *flames;
    GHashTable **layers;
    size_t count;
    uint64_t *totals;   /* by node, of those that there were before any cut */
    GArray *used;       /* uint32_t: the nodes that have a total */
    GHashTable *selves; /* a layer by the index of a plain name, of the weight that ends there */
    uint64_t threshold;
    bool keeps_all_leaves; /* as they are few, so that even light functions keep their self time */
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
        layer_add(thinning->selves, flames_at(thinning->flames, leaf).name->plain->index, weight);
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

/* Gives each variant of a path the total of them all. */
static void share_totals(struct thinning *thinning)
{
    const uint32_t *used = (const uint32_t *)thinning->used->data;
    for (guint i = 0; i < thinning->used->len; i++) {
        uint32_t plain = plain_node(thinning->flames, used[i]);
        thinning->totals[plain] += plain == used[i] ? 0 : thinning->totals[used[i]];
    }
    for (guint i = 0; i < thinning->used->len; i++)
        thinning->totals[used[i]] = thinning->totals[plain_node(thinning->flames, used[i])];
}

static struct cut_path cut_path_of(const struct thinning *thinning, uint32_t node)
{
    const struct flame_name *leaf = flames_at(thinning->flames, node).name;
    uint32_t kept = node;
    while (kept != 0 && thinning->totals[kept] < thinning->threshold)
        kept = flames_at(thinning->flames, kept).parent;
    bool keeps_leaf = thinning->keeps_all_leaves ||
                      weight_at(thinning->selves, leaf->plain->index) >= thinning->threshold;
    return (struct cut_path){kept, kept != node, keeps_leaf ? leaf : NULL};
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

static uint32_t cut_node_of(const struct thinning *thinning, uint32_t node)
{
    struct flames *flames = thinning->flames;
    struct cut_path cut_path = cut_path_of(thinning, node);
    if (!cut_path.is_cut)
        return node;
    node = flames_child(flames, cut_path.node, flames_name(flames, "[…]", FLAME_GAP));
    return cut_path.leaf ? flames_child(flames, node, cut_path.leaf) : node;
}

static void cut_layer(const struct thinning *thinning, GHashTable **layer)
{
    g_autoptr(GHashTable) whole = *layer;
    *layer = layer_new();
    uint32_t node;
    uint64_t weight;
    LAYER_EACH(whole, node, weight)
        layer_add(*layer, cut_node_of(thinning, node), weight);
}

/* Its threshold is 0 if the layers need no cut. */
static struct thinning thinning_make(struct flames *flames, GHashTable **layers, size_t count,
                                     size_t max_nodes)
{
    struct thinning thinning = {flames,
                                layers,
                                count,
                                g_new0(uint64_t, flames_count(flames)),
                                g_array_new(false, false, sizeof(uint32_t)),
                                layer_new(),
                                .threshold = 0};
    for (size_t i = 0; i < count; i++)
        weigh(&thinning, layers[i]);
    if (thinning.used->len <= max_nodes)
        return thinning;

    sum_totals(&thinning);
    share_totals(&thinning);
    thinning.keeps_all_leaves = g_hash_table_size(thinning.selves) <= max_nodes / NODES_PER_LEAF;
    uint64_t total = thinning.totals[0];
    thinning.threshold = total / max_nodes / 2 + 1;
    while (thinning.threshold < total / 2 && is_too_many(&thinning, max_nodes))
        thinning.threshold *= 2;
    return thinning;
}

static void thinning_clear(struct thinning *thinning)
{
    g_free(thinning->totals);
    g_array_unref(thinning->used);
    g_hash_table_destroy(thinning->selves);
}

bool layers_thin(struct flames *flames, GHashTable **layers, size_t count, size_t max_nodes)
{
    struct thinning thinning = thinning_make(flames, layers, count, max_nodes);
    for (size_t i = 0; thinning.threshold > 0 && i < count; i++)
        cut_layer(&thinning, &layers[i]);
    thinning_clear(&thinning);
    return thinning.threshold > 0;
}

GHashTable *layer_cuts_new(struct flames *flames, GHashTable *layer, size_t max_nodes)
{
    struct thinning thinning = thinning_make(flames, &layer, 1, max_nodes);
    GHashTable *cuts = g_hash_table_new(NULL, NULL);
    uint32_t node;
    uint64_t weight;
    LAYER_EACH(layer, node, weight) {
        if (thinning.threshold > 0)
            g_hash_table_insert(cuts, GUINT_TO_POINTER(node),
                                GUINT_TO_POINTER(cut_node_of(&thinning, node)));
    }
    thinning_clear(&thinning);
    return cuts;
}

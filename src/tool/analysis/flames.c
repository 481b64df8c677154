#include "tool/analysis/flames.h"

#include "tool/util/text.h"

enum {
    NAME_MAX_COLUMNS = 300
};

struct charging {
    struct flames *flames;
    GHashTable *layer;
};

/* An edge's key is its parent and its name's index. */
static guint edge_hash(const void *key)
{
    return (guint)(GPOINTER_TO_SIZE(key) * UINT64_C(0x9e3779b97f4a7c15) >> 32);
}

struct flames *flames_new(void)
{
    struct flames *flames = g_new(struct flames, 1);
    *flames = (struct flames){
        .nodes = g_array_new(false, false, sizeof(struct flame_node)),
        .names = g_ptr_array_new_with_free_func(g_free),
        .names_by_text = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .nodes_by_edge = g_hash_table_new(edge_hash, NULL),
        .nodes_by_stack = g_hash_table_new(NULL, NULL),
    };
    struct flame_node root = {0, flames_name(flames, "all", FLAME_GAP)};
    g_hash_table_remove_all(flames->names_by_text);
    g_array_append_val(flames->nodes, root);
    return flames;
}

void flames_free(struct flames *flames)
{
    g_array_unref(flames->nodes);
    g_ptr_array_unref(flames->names);
    g_hash_table_destroy(flames->names_by_text);
    g_hash_table_destroy(flames->nodes_by_edge);
    g_hash_table_destroy(flames->nodes_by_stack);
    g_free(flames);
}

const struct flame_name *flames_name(struct flames *flames, const char *text, enum flame_kind kind)
{
    struct flame_name *name = g_hash_table_lookup(flames->names_by_text, text);
    if (name)
        return name;
    g_autofree char *shown = text_cut(text, NAME_MAX_COLUMNS);
    name = g_malloc(sizeof *name + strlen(shown) + 1);
    *name = (struct flame_name){flames->names->len, kind};
    g_stpcpy(name->text, shown);
    g_ptr_array_add(flames->names, name);
    g_hash_table_insert(flames->names_by_text, g_strdup(text), name);
    return name;
}

uint32_t flames_child(struct flames *flames, uint32_t parent, const struct flame_name *name)
{
    void *edge = GSIZE_TO_POINTER((uint64_t)parent << 32 | name->index);
    uint32_t node = GPOINTER_TO_UINT(g_hash_table_lookup(flames->nodes_by_edge, edge));
    if (node == 0) {
        node = flames->nodes->len;
        g_array_append_vals(flames->nodes, &(struct flame_node){parent, name}, 1);
        g_hash_table_insert(flames->nodes_by_edge, edge, GUINT_TO_POINTER(node));
    }
    return node;
}

static enum flame_kind kind_of(const struct function *function)
{
    if (function->kind != FUNCTION_NATIVE)
        return FLAME_GAP;
    return function->module && strstr(function->module->name, ".so") ? FLAME_LIBRARY
                                                                     : FLAME_PROGRAM;
}

static uint32_t node_of(struct flames *flames, const struct stack *stack)
{
    void *known = NULL;
    if (!stack || g_hash_table_lookup_extended(flames->nodes_by_stack, stack, NULL, &known))
        return GPOINTER_TO_UINT(known);
    uint32_t node = node_of(flames, stack->caller);
    const struct function *function = stack->frame->function;
    if (function->kind != FUNCTION_ZONE)
        node = flames_child(flames, node, flames_name(flames, function->name, kind_of(function)));
    g_hash_table_insert(flames->nodes_by_stack, (void *)stack, GUINT_TO_POINTER(node));
    return node;
}

uint32_t flames_of_stack(struct flames *flames, const struct stack *stack, const char *state)
{
    uint32_t node = node_of(flames, stack);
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
    uint64_t *totals = g_new0(uint64_t, flames->nodes->len);
    uint32_t node;
    uint64_t weight;
    for (size_t i = 0; i < count; i++) {
        LAYER_EACH(layers[i], node, weight)
            totals[node] += weight;
    }
    for (node = flames->nodes->len - 1; node > 0; node--)
        totals[flames_at(flames, node)->parent] += totals[node];
    return totals;
}

static void add_charge(void *state, const struct charge *charge)
{
    const struct charging *charging = state;
    layer_add(charging->layer, flames_of_stack(charging->flames, charge->stack, charge->state),
              charge->amount);
}

GHashTable *layer_of_view(struct flames *flames, const struct stack_view *view,
                          struct recording *recording, const struct scope *scope, GError **error)
{
    struct charging charging = {flames, layer_new()};
    if (!stack_view_read(view, recording, scope, &(struct charge_sink){&charging, add_charge},
                         error))
        g_clear_pointer(&charging.layer, g_hash_table_destroy);
    return charging.layer;
}

#include "tool/analysis/attribution.h"

#include "tool/analysis/frames.h"
#include "tool/analysis/order.h"
#include "tool/recording/ownership.h"

struct attributions {
    GPtrArray *sums;    /* struct attribution_sum, in the order in which they came */
    GHashTable *by_key; /* the same, as a set */
    GArray *owners;     /* by frame index: its enum ownership plus 1 as a byte, once known */
};

/* Equal texts of a recording are one pointer. */
static guint attribution_hash(const void *key)
{
    const struct attribution *attribution = key;
    const uintptr_t words[] = {
        (uintptr_t)attribution->leaf.function, attribution->leaf.line,
        (uintptr_t)attribution->host,          (uintptr_t)attribution->inlined,
        (uintptr_t)attribution->user.function, attribution->user.line};
    uint64_t hash = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
        hash = (hash + words[i]) * UINT64_C(0x9e3779b97f4a7c15);
    return (guint)(hash >> 32);
}

static bool place_equal(const struct source_place *a, const struct source_place *b)
{
    return a->function == b->function && a->file == b->file && a->line == b->line;
}

static gboolean attribution_equal(const void *left, const void *right)
{
    const struct attribution *a = left;
    const struct attribution *b = right;
    return place_equal(&a->leaf, &b->leaf) && a->host == b->host && a->inlined == b->inlined &&
           a->called == b->called && place_equal(&a->user, &b->user);
}

struct attributions *attributions_new(void)
{
    struct attributions attributions = {g_ptr_array_new_with_free_func(g_free),
                                        g_hash_table_new(attribution_hash, attribution_equal),
                                        g_array_new(false, true, sizeof(uint8_t))};
    return g_memdup2(&attributions, sizeof attributions);
}

void attributions_free(struct attributions *attributions)
{
    g_hash_table_destroy(attributions->by_key);
    g_ptr_array_unref(attributions->sums);
    g_array_unref(attributions->owners);
    g_free(attributions);
}

static struct attribution_sum *add_weight(struct attributions *attributions, struct attribution key,
                                          uint64_t weight)
{
    struct attribution_sum *sum = g_hash_table_lookup(attributions->by_key, &key);
    if (!sum) {
        sum = g_memdup2(&(struct attribution_sum){.key = key}, sizeof *sum);
        g_ptr_array_add(attributions->sums, sum);
        g_hash_table_add(attributions->by_key, sum);
    }
    sum->weight += weight;
    return sum;
}

static enum ownership owner_of(struct attributions *attributions, const struct stack *stack)
{
    const struct frame *frame = stack->frame;
    if (frame->index >= attributions->owners->len)
        g_array_set_size(attributions->owners, frame->index + 1);
    uint8_t *known = &g_array_index(attributions->owners, uint8_t, frame->index);
    if (*known == 0)
        *known = (uint8_t)(frame_source_ownership(frame) + 1);
    return *known - 1;
}

/* Among the frames at the leaf's address, the innermost that is most the user's. If all are a
 * runtime's, it is the real function. */
static const struct stack *find_host(struct attributions *attributions, const struct stack *leaf)
{
    const struct stack *host = leaf;
    for (const struct stack *at = leaf; at->frame->inline_depth > 0;) {
        at = stack_skip_zones(at->caller);
        if (!at || !frame_is_inlined_in(leaf->frame, at->frame))
            break;
        if (owner_of(attributions, at) > owner_of(attributions, host) ||
            owner_of(attributions, host) == OWNER_RUNTIME)
            host = at;
    }
    return host;
}

/* A program's unnamed code is no better a place than a library's named one. */
static const struct stack *find_user(struct attributions *attributions, const struct stack *host)
{
    const struct stack *user = host;
    if (owner_of(attributions, host) == OWNER_NONE)
        return host;
    for (const struct stack *at = host; at; at = at->caller) {
        if (owner_of(attributions, at) == OWNER_USER_UNNAMED) {
            const struct stack *interpreted = stack_prefer_interpreted(at);
            return interpreted != at ? interpreted : user;
        }
        if (owner_of(attributions, at) == OWNER_USER)
            return stack_prefer_interpreted(at);
        if (owner_of(attributions, at) > owner_of(attributions, user))
            user = at;
    }
    return user;
}

static struct source_place place_of(const struct stack *stack)
{
    const struct frame *frame = stack->frame;
    return (struct source_place){frame->function, frame->file, frame->line};
}

void attributions_add(struct attributions *attributions, const struct stack *stack, uint64_t weight)
{
    const struct stack *leaf = stack_skip_zones(stack);
    if (!leaf)
        return;
    const struct stack *host = find_host(attributions, leaf);
    const struct stack *user = find_user(attributions, host);
    struct attribution attribution = {place_of(leaf), host->frame->function, NULL, place_of(user),
                                      stack_library_call(host, user)};
    for (; user == host && leaf != host; leaf = stack_skip_zones(leaf->caller))
        attribution.inlined = leaf->frame->function;
    add_weight(attributions, attribution, weight);
}

static struct attribution keep_fields(const struct attribution *attribution, unsigned fields)
{
    struct attribution kept = {
        .leaf = fields & BY_LEAF_LINE ? attribution->leaf : (struct source_place){0},
        .host = fields & BY_HOST ? attribution->host : NULL,
        .inlined = fields & BY_INLINED ? attribution->inlined : NULL,
        .user = fields & BY_USER_LINE ? attribution->user : (struct source_place){0},
        .called = fields & BY_INLINED ? attribution->called : NULL,
    };
    if (fields & BY_LEAF_FUNCTION)
        kept.leaf.function = attribution->leaf.function;
    if (fields & BY_USER_FUNCTION)
        kept.user.function = attribution->user.function;
    return kept;
}

static void add_by_fields(struct attributions *attributions, const struct attributions *others,
                          unsigned fields)
{
    for (guint i = 0; i < others->sums->len; i++) {
        const struct attribution_sum *sum = others->sums->pdata[i];
        add_weight(attributions, keep_fields(&sum->key, fields), sum->weight);
    }
}

void attributions_add_all(struct attributions *attributions, const struct attributions *others)
{
    add_by_fields(attributions, others, ~0U);
}

static int compare_sums(const void *left, const void *right)
{
    return order_descending(((const struct attribution_sum *)left)->weight,
                            ((const struct attribution_sum *)right)->weight);
}

GArray *attributions_sum(const struct attributions *attributions, unsigned fields)
{
    struct attributions *parts = attributions_new();
    struct attributions *wholes = attributions_new();
    add_by_fields(parts, attributions, fields | BY_HOST | BY_INLINED | BY_USER_LINE);
    for (guint i = 0; i < parts->sums->len; i++) {
        const struct attribution_sum *part = parts->sums->pdata[i];
        struct attribution_sum *whole =
            add_weight(wholes, keep_fields(&part->key, fields), part->weight);
        if (attribution_is_in_library(&part->key) && part->weight > whole->part_weight) {
            whole->part = part->key;
            whole->part_weight = part->weight;
        }
    }
    GArray *sums =
        g_array_sized_new(false, false, sizeof(struct attribution_sum), wholes->sums->len);
    for (guint i = 0; i < wholes->sums->len; i++)
        g_array_append_vals(sums, wholes->sums->pdata[i], 1);
    g_array_sort(sums, compare_sums);
    attributions_free(parts);
    attributions_free(wholes);
    return sums;
}

GHashTable *attribution_sums_index(const GArray *sums)
{
    GHashTable *index = g_hash_table_new(attribution_hash, attribution_equal);
    for (guint i = 0; i < sums->len; i++)
        g_hash_table_add(index, &g_array_index(sums, struct attribution_sum, i));
    return index;
}

#include "tool/analysis/bottleneck/occupation.h"

#include "tool/analysis/frames.h"
#include "tool/analysis/order.h"

#include <stdlib.h>

static uint64_t weight_of(GHashTable *weights, const void *key)
{
    return GPOINTER_TO_SIZE(g_hash_table_lookup(weights, key));
}

static void weight_add(GHashTable *weights, const void *key, uint64_t weight_ns)
{
    g_hash_table_insert(weights, (void *)key,
                        GSIZE_TO_POINTER(weight_of(weights, key) + weight_ns));
}

void occupation_add(struct occupation_tally *tally, const struct graph_sample *sample,
                    uint64_t weight_ns)
{
    GHashTable **by_stack = &tally->by_stack[sample->doing];
    *by_stack = *by_stack ?: g_hash_table_new(NULL, NULL);
    if (weight_ns > 0)
        weight_add(*by_stack, sample->stack, weight_ns);
}

/* By function name, with what it calls. Recursion counts once. */
static GHashTable *inclusive_weights(GHashTable *by_stack)
{
    GHashTable *weights = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) counted_for = g_hash_table_new(g_str_hash, g_str_equal);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, by_stack);
    for (void *stack, *weight; g_hash_table_iter_next(&iterator, &stack, &weight);) {
        for (const struct stack *at = stack; at; at = at->caller) {
            void *function = (void *)at->frame->function->name;
            if (g_hash_table_lookup(counted_for, function) != stack)
                weight_add(weights, function, GPOINTER_TO_SIZE(weight));
            g_hash_table_insert(counted_for, function, stack);
        }
    }
    return weights;
}

static struct occupation occupation_of(enum doing doing, GHashTable *by_stack)
{
    struct occupation occupation = {.doing = doing};
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, by_stack);
    for (void *weight; g_hash_table_iter_next(&iterator, NULL, &weight);)
        occupation.total_ns += GPOINTER_TO_SIZE(weight);

    g_autoptr(GHashTable) inclusive = inclusive_weights(by_stack);
    g_autoptr(GHashTable) by_place = g_hash_table_new(NULL, NULL);
    uint64_t least_ns = UINT64_MAX;
    g_hash_table_iter_init(&iterator, by_stack);
    for (void *stack, *weight; g_hash_table_iter_next(&iterator, &stack, &weight);) {
        const struct stack *at = stack_user_caller(&(struct stack){.caller = stack});
        while (at && weight_of(inclusive, at->frame->function->name) <= occupation.total_ns / 2)
            at = stack_user_caller(at);
        if (!at || at->frame->function->kind != FUNCTION_NATIVE)
            continue;
        weight_add(by_place, at, GPOINTER_TO_SIZE(weight));
        /* Of the functions with over half, a callee has no more than its caller. */
        uint64_t weight_ns = weight_of(inclusive, at->frame->function->name);
        const struct stack *best = occupation.stack;
        if (!best || (order_ascending(weight_ns, least_ns)
                          ?: order_descending(weight_of(by_place, at), weight_of(by_place, best))
                          ?: order_ascending(at->index, best->index)) < 0) {
            least_ns = weight_ns;
            occupation.stack = at;
        }
    }
    return occupation;
}

static int compare_occupations(const void *left, const void *right)
{
    const struct occupation *a = left;
    const struct occupation *b = right;
    return order_descending(a->total_ns, b->total_ns) ?: order_ascending(a->doing, b->doing);
}

void occupations_rank(struct occupation_tally *tally, struct occupation ranked[DOING_COUNT])
{
    for (enum doing doing = 0; doing < DOING_COUNT; doing++) {
        g_autoptr(GHashTable) by_stack = g_steal_pointer(&tally->by_stack[doing]);
        ranked[doing] =
            by_stack ? occupation_of(doing, by_stack) : (struct occupation){.doing = doing};
    }
    qsort(ranked, DOING_COUNT, sizeof *ranked, compare_occupations);
}

#include "tool/recording/read/pairing.h"

#include "tool/recording/read/payload.h"

/* It owns its name and payload. */
struct half {
    struct marker_event marker;
    struct half *outer; /* the open start before it with the same name and target */
};

struct pairing {
    struct pool *pool;
    void (*give)(void *state, const struct marker_event *marker);
    void *state;
    GHashTable *open;   /* a set of the latest start of each name and target */
    GPtrArray *waiting; /* halves to pair by time */
};

static guint half_hash(const void *key)
{
    const struct marker_event *marker = key;
    return g_str_hash(marker->name) + marker->thread->index;
}

static gboolean half_equal(const void *a, const void *b)
{
    const struct marker_event *left = a;
    const struct marker_event *right = b;
    return left->thread == right->thread && strcmp(left->name, right->name) == 0;
}

static struct half *half_new(const struct marker_event *marker)
{
    struct half *half = g_new0(struct half, 1);
    half->marker = *marker;
    half->marker.name = g_strdup(marker->name);
    half->marker.payload = payload_copy(marker->payload);
    return half;
}

static void half_free(struct half *half)
{
    g_free((char *)half->marker.name);
    payload_free(half->marker.payload);
    g_free(half);
}

struct pairing *pairing_new(struct pool *pool,
                            void (*give)(void *state, const struct marker_event *marker),
                            void *state)
{
    struct pairing *pairing = g_new(struct pairing, 1);
    *pairing = (struct pairing){pool, give, state, g_hash_table_new(half_hash, half_equal),
                                g_ptr_array_new()};
    return pairing;
}

static struct payload payloads_merge(struct pool *pool, struct payload start, struct payload end,
                                     struct value values[PAYLOAD_MAX_VALUES])
{
    if (!start.type || !end.type)
        return start.type ? start : end;
    const struct marker_type *type = marker_types_merge(pool, start.type, end.type);
    for (uint32_t i = 0; i < type->field_count; i++)
        values[i] = i < start.type->field_count ? start.values[i] : (struct value){0};
    for (uint32_t i = 0; i < end.type->field_count; i++)
        if (end.values[i].kind != TACHO_VALUE_NULL)
            values[marker_type_find(type, end.type->fields[i].key)] = end.values[i];
    return (struct payload){type, values};
}

static void give_pair(struct pairing *pairing, struct marker_event whole,
                      const struct marker_event *end)
{
    struct value values[PAYLOAD_MAX_VALUES];
    whole.phase = MARKER_INTERVAL;
    whole.duration_ns = MAX(end->start_ns - whole.start_ns, 0);
    whole.payload = payloads_merge(pairing->pool, whole.payload, end->payload, values);
    whole.context = whole.context ? whole.context : end->context;
    whole.flow = whole.flow ? whole.flow : end->flow;
    whole.ends_flow |= end->ends_flow && end->flow == whole.flow;
    if (!whole.stack) {
        whole.stack = end->stack;
        whole.stack_thread = end->stack_thread;
        whole.stack_ns = end->stack_ns;
    }
    pairing->give(pairing->state, &whole);
}

static void open_start(struct pairing *pairing, struct half *start)
{
    start->outer = g_hash_table_lookup(pairing->open, start);
    g_hash_table_add(pairing->open, start);
}

static bool close_start(struct pairing *pairing, const struct marker_event *end)
{
    struct half *start = g_hash_table_lookup(pairing->open, end);
    if (!start)
        return false;
    if (start->outer)
        g_hash_table_add(pairing->open, start->outer);
    else
        g_hash_table_remove(pairing->open, start);
    give_pair(pairing, start->marker, end);
    half_free(start);
    return true;
}

void pairing_add(struct pairing *pairing, const struct marker_event *half, bool is_own)
{
    if (is_own && half->phase == MARKER_UNENDED)
        open_start(pairing, half_new(half));
    else if (!is_own || !close_start(pairing, half))
        g_ptr_array_add(pairing->waiting, half_new(half));
}

static void give_alone(struct pairing *pairing, struct half *half)
{
    struct marker_event *marker = &half->marker;
    if (marker->phase == MARKER_UNENDED)
        marker->duration_ns = MAX(marker->thread->end_ns - marker->start_ns, 0);
    pairing->give(pairing->state, marker);
    half_free(half);
}

static void put_off(struct pairing *pairing, struct half *half)
{
    g_ptr_array_add(pairing->waiting, half);
}

/* Hands over the open starts of a thread, or of all for NULL. */
static void take_open(struct pairing *pairing, const struct thread *thread,
                      void (*take)(struct pairing *pairing, struct half *half))
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, pairing->open);
    for (void *key; g_hash_table_iter_next(&iterator, &key, NULL);) {
        struct half *half = key;
        if (thread && half->marker.thread != thread)
            continue;
        g_hash_table_iter_remove(&iterator);
        for (struct half *outer; half; half = outer) {
            outer = half->outer;
            take(pairing, half);
        }
    }
}

void pairing_break(struct pairing *pairing, const struct thread *thread)
{
    take_open(pairing, thread, give_alone);
}

static int compare_times(const void *a, const void *b)
{
    int64_t left = (*(struct half *const *)a)->marker.start_ns;
    int64_t right = (*(struct half *const *)b)->marker.start_ns;
    return (left > right) - (left < right);
}

void pairing_finish(struct pairing *pairing)
{
    take_open(pairing, NULL, put_off);
    g_ptr_array_sort(pairing->waiting, compare_times);
    for (guint i = 0; i < pairing->waiting->len; i++) {
        struct half *half = pairing->waiting->pdata[i];
        if (half->marker.phase == MARKER_UNENDED)
            open_start(pairing, half);
        else if (close_start(pairing, &half->marker))
            half_free(half);
        else
            give_alone(pairing, half);
    }
    take_open(pairing, NULL, give_alone);
    g_hash_table_destroy(pairing->open);
    g_ptr_array_unref(pairing->waiting);
    g_free(pairing);
}

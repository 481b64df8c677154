#include "tool/analysis/timed_calls.h"

#include "tool/analysis/frames.h"
#include "tool/analysis/order.h"
#include "tool/analysis/wall.h"

#define ROW_OF(kind, name, type, threshold_us) {name, type},

static const struct {
    const char *name;
    const char *type;
} KINDS[] = {CALL_KINDS(ROW_OF)};

struct group {
    struct call_group seen;
    GHashTable *held_ns; /* by thread; NULL until one is known */
};

struct timed_calls {
    struct filter filter;
    GHashTable *groups; /* a set */
    GPtrArray *in_order;
    GHashTable *threads_by_tid; /* of GSList */
    GStringChunk *paths;
    int64_t *returned_ns; /* by thread index: the end of its last call */
};

static uint32_t fields_needed(enum call_kind kind)
{
    if (kind <= CALL_RWLOCK)
        return CALL_FIELD_HOLDER_TID + 1;
    if (kind >= CALL_ACCEPT && kind <= CALL_CONNECT)
        return CALL_FIELD_ERROR + 1;
    return kind == CALL_LOOP_BUSY ? 1 : 2;
}

bool call_kind_of(const struct marker_event *marker, enum call_kind *kind)
{
    const struct marker_type *type = marker->payload.type;
    if (!type || !g_str_has_prefix(type->name, "tacho."))
        return false;
    for (*kind = 0; *kind < CALL_KIND_COUNT; ++*kind) {
        if (g_str_equal(marker->name, KINDS[*kind].name))
            return g_str_equal(type->name, KINDS[*kind].type) &&
                   type->field_count >= fields_needed(*kind);
    }
    return false;
}

const char *call_kind_name(enum call_kind kind)
{
    return KINDS[kind].name;
}

static guint group_hash(const void *key)
{
    const struct call_group *group = key;
    return g_int64_hash(&group->address) ^ 31 * g_direct_hash(group->path) ^
           127 * g_direct_hash(group->caller) ^ 8191 * group->process->index;
}

static gboolean group_equal(const void *left, const void *right)
{
    const struct call_group *a = left;
    const struct call_group *b = right;
    return a->process == b->process && a->kind == b->kind && a->address == b->address &&
           a->path == b->path && a->caller == b->caller;
}

static void group_free(void *pointer)
{
    struct group *group = pointer;
    g_clear_pointer(&group->held_ns, g_hash_table_destroy);
    g_free(group);
}

struct timed_calls *timed_calls_new(const struct recording *recording, const struct filter *filter)
{
    struct timed_calls *calls = g_new(struct timed_calls, 1);
    *calls = (struct timed_calls){
        .filter = *filter,
        .groups = g_hash_table_new(group_hash, group_equal),
        .in_order = g_ptr_array_new_with_free_func(group_free),
        .threads_by_tid = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_slist_free),
        .paths = g_string_chunk_new(4096),
        .returned_ns = g_new0(int64_t, recording->threads->len),
    };
    for (guint i = 0; i < recording->threads->len; i++) {
        struct thread *thread = recording->threads->pdata[i];
        void *tid = GUINT_TO_POINTER(thread->tid);
        void *others = NULL;
        g_hash_table_steal_extended(calls->threads_by_tid, tid, NULL, &others);
        g_hash_table_insert(calls->threads_by_tid, tid, g_slist_prepend(others, thread));
    }
    return calls;
}

void timed_calls_free(struct timed_calls *calls)
{
    g_hash_table_destroy(calls->groups);
    g_ptr_array_unref(calls->in_order);
    g_hash_table_destroy(calls->threads_by_tid);
    g_string_chunk_free(calls->paths);
    g_free(calls->returned_ns);
    g_free(calls);
}

/* A shared lock can be held by a thread of another process. */
const struct thread *timed_calls_holder(const struct timed_calls *calls,
                                        const struct marker_event *marker)
{
    const struct value *tid = &marker->payload.values[CALL_FIELD_HOLDER_TID];
    if (tid->kind != TACHO_VALUE_INT)
        return NULL;
    const struct thread *holder = NULL;
    for (const GSList *at =
             g_hash_table_lookup(calls->threads_by_tid, GUINT_TO_POINTER(tid->integer));
         at; at = at->next) {
        const struct thread *thread = at->data;
        if (thread->start_ns <= marker->start_ns + marker->duration_ns &&
            thread->end_ns >= marker->start_ns &&
            (!holder || thread->process == marker->thread->process))
            holder = thread;
    }
    return holder;
}

static const struct function *caller_of(const struct stack *stack)
{
    stack = stack_skip_plumbing(stack);
    return stack ? stack->frame->function : NULL;
}

static struct group *group_like(struct timed_calls *calls, const struct call_group *key)
{
    struct group *group = g_hash_table_lookup(calls->groups, key);
    if (!group) {
        group = g_new0(struct group, 1);
        group->seen = *key;
        g_hash_table_add(calls->groups, group);
        g_ptr_array_add(calls->in_order, group);
    }
    return group;
}

static struct group *group_of(struct timed_calls *calls, const struct marker_event *marker,
                              enum call_kind kind)
{
    struct call_group key = {
        .process = marker->thread->process, .kind = kind, .caller = caller_of(marker->stack)};
    _Static_assert(CALL_FIELD_ADDRESS == CALL_FIELD_PATH, "one field says what was waited for");
    const struct value *object = &marker->payload.values[CALL_FIELD_ADDRESS];
    if (object->kind == TACHO_VALUE_POINTER)
        key.address = object->natural;
    if (object->kind == TACHO_VALUE_TEXT)
        key.path = g_string_chunk_insert_const(calls->paths, object->text);
    return group_like(calls, &key);
}

static void add_holder(struct group *group, const struct thread *holder, uint64_t waited_ns)
{
    if (!holder)
        return;
    if (!group->held_ns)
        group->held_ns = g_hash_table_new(NULL, NULL);
    uint64_t held_ns = GPOINTER_TO_SIZE(g_hash_table_lookup(group->held_ns, holder)) + waited_ns;
    g_hash_table_insert(group->held_ns, (void *)holder, GSIZE_TO_POINTER(held_ns));
    if (held_ns > group->seen.holder_ns) {
        group->seen.holder = holder;
        group->seen.holder_ns = held_ns;
    }
}

/* Returns the part of the call that is within the window. */
static uint64_t add_call(const struct timed_calls *calls, struct call_group *seen, int64_t start_ns,
                         int64_t end_ns, const struct stack *stack)
{
    uint64_t waited_ns = MIN(end_ns, calls->filter.to_ns) - MAX(start_ns, calls->filter.from_ns);
    seen->count++;
    seen->total_ns += waited_ns;
    if ((uint64_t)(end_ns - start_ns) >= seen->max_ns) {
        seen->max_ns = end_ns - start_ns;
        seen->stack = stack;
    }
    return waited_ns;
}

void timed_calls_add(struct timed_calls *calls, const struct marker_event *marker)
{
    enum call_kind kind;
    if (!call_kind_of(marker, &kind) || kind >= CALL_LOOP)
        return;
    struct group *group = group_of(calls, marker, kind);
    struct call_group *seen = &group->seen;
    int64_t end_ns = marker->start_ns + marker->duration_ns;
    uint64_t waited_ns = add_call(calls, seen, marker->start_ns, end_ns, marker->stack);
    int64_t *returned_ns = &calls->returned_ns[(marker->carrier ?: marker->thread)->index];
    *returned_ns = MAX(*returned_ns, end_ns);

    const struct value *values = marker->payload.values;
    if (kind <= CALL_RWLOCK)
        add_holder(group, timed_calls_holder(calls, marker), waited_ns);
    if (kind >= CALL_ACCEPT && values[CALL_FIELD_BYTES].kind == TACHO_VALUE_UINT)
        seen->bytes += values[CALL_FIELD_BYTES].natural;
    if (kind >= CALL_ACCEPT)
        seen->errors += values[CALL_FIELD_ERROR].kind != TACHO_VALUE_NULL;
}

void timed_calls_add_open(struct timed_calls *calls, const struct blocked_thread *wait)
{
    const struct filter *filter = &calls->filter;
    enum call_kind kind = blocker_call_kind(wait->blocker.kind);
    /* A call can return, and be a marker, before the poll that would close its wait. */
    int64_t returned_ns = calls->returned_ns[wait->thread->index];
    int64_t start_ns = MAX(wait->start_ns, returned_ns);
    if (kind >= CALL_LOOP || !wait->is_over_threshold || returned_ns > wait->blocked_ns ||
        start_ns > MIN(wait->seen_ns, filter->to_ns) || wait->seen_ns < filter->from_ns ||
        (filter->threads && !filter->threads[(wait->fiber ?: wait->thread)->index]))
        return;

    const struct stack *stack = stack_skip_waiting(wait->stack);
    struct call_group key = {.process = wait->thread->process,
                             .kind = kind,
                             .address = wait->blocker.address,
                             .caller = stack->frame->function};
    if (kind >= CALL_ACCEPT && wait->object)
        key.path = g_string_chunk_insert_const(calls->paths, wait->object);
    struct group *group = group_like(calls, &key);
    group->seen.open_count++;
    group->seen.symbol = wait->symbol;
    add_holder(group, wait->holder, add_call(calls, &group->seen, start_ns, wait->seen_ns, stack));
}

static int compare_totals(const void *left, const void *right)
{
    return order_descending((*(const struct call_group *const *)left)->total_ns,
                            (*(const struct call_group *const *)right)->total_ns);
}

GPtrArray *timed_calls_rank(const struct timed_calls *calls, enum call_kind first,
                            enum call_kind last)
{
    GPtrArray *groups = g_ptr_array_new();
    for (guint i = 0; i < calls->in_order->len; i++) {
        struct call_group *group = calls->in_order->pdata[i];
        if (group->kind >= first && group->kind <= last)
            g_ptr_array_add(groups, group);
    }
    g_ptr_array_sort(groups, compare_totals);
    return groups;
}

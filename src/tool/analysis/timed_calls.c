/* The first groups are summed as their calls come. Calls of later ones are sorted by group, so that
 * each can be summed whole. The heaviest of those are kept, and the rest folded by caller. */
#include "tool/analysis/timed_calls.h"

#include "tool/analysis/frames.h"
#include "tool/analysis/order.h"
#include "tool/util/sorter.h"

#include <string.h>

enum {
    LOCK_WAITS_MAX = 1000000, /* whose holders are looked for */
    GROUPS_BYTES = 8 << 20,   /* of the first groups */
    LATE_GROUPS_MAX = 1000,
    SORTER_BYTES = 4 << 20,
};

#define ROW_OF(kind, name, type, threshold_us) {name, type},

static const struct {
    const char *name;
    const char *type;
} KINDS[] = {CALL_KINDS(ROW_OF)};

enum place_flag {
    PLACE_IS_TIMED = 1 << 0,
    PLACE_SERVES = 1 << 1, /* it reads from sockets that were accepted */
    PLACE_ASKS = 1 << 2,   /* and from anything else */
};

struct group {
    struct call_group seen;
    GHashTable *held_ns; /* by thread; NULL until one is known */
};

struct call {
    int64_t start_ns;
    int64_t end_ns;
    const struct stack *stack;
    uint64_t bytes;
    bool has_failed;
};

struct late_call {
    struct call_group key; /* its path is not NULL if there is one, but points nowhere */
    struct call call;
    char path[];
};

struct lock_wait {
    struct group *group;
    int64_t start_ns;
    int64_t end_ns;
};

struct timed_calls {
    struct filter filter;
    GHashTable *groups; /* a set */
    GPtrArray *in_order;
    GHashTable *threads_by_tid; /* of GSList */
    size_t groups_bytes;
    struct sorter *late_calls; /* may be NULL */
    int64_t *returned_ns;      /* by thread index: the end of its last call */
    GArray **lock_waits;       /* by thread index: struct lock_wait, or NULL */
    guint lock_wait_count;
    guint thread_count;
    GHashTable *places; /* by the user's nearest frame: enum place_flag */

    /* Both are NULL unless these are the calls that a lens shows. */
    struct recording *recording;
    const struct timed_calls *recorded;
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
    return g_int64_hash(&group->address) ^ 31 * g_str_hash(group->path ?: "") ^
           127 * g_direct_hash(group->caller) ^ 8191 * group->process->index;
}

static int compare_but_paths(const struct call_group *a, const struct call_group *b)
{
    return order_ascending(a->address, b->address)
               ?: order_ascending(a->process->index, b->process->index)
               ?: order_ascending(a->kind, b->kind)
               ?: order_ascending(a->class, b->class)
               ?: order_ascending(a->is_sampled, b->is_sampled)
               ?: order_ascending(a->is_accepted, b->is_accepted)
               ?: order_ascending(a->is_folded, b->is_folded)
               ?: order_ascending(a->is_of_idle, b->is_of_idle)
               ?: order_ascending(a->path != NULL, b->path != NULL)
               ?: order_ascending(a->caller ? a->caller->index + 1 : 0,
                                  b->caller ? b->caller->index + 1 : 0);
}

static gboolean group_equal(const void *left, const void *right)
{
    const struct call_group *a = left;
    const struct call_group *b = right;
    return compare_but_paths(a, b) == 0 && g_strcmp0(a->path, b->path) == 0;
}

static struct group *group_new(const struct call_group *key)
{
    struct group *group = g_new0(struct group, 1);
    group->seen = *key;
    group->seen.path = g_strdup(key->path);
    return group;
}

static void group_free(void *pointer)
{
    struct group *group = pointer;
    g_clear_pointer(&group->held_ns, g_hash_table_destroy);
    g_free((char *)group->seen.path);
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
        .returned_ns = g_new0(int64_t, recording->threads->len),
        .lock_waits = g_new0(GArray *, recording->threads->len),
        .thread_count = recording->threads->len,
        .places = g_hash_table_new(NULL, NULL),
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

struct timed_calls *timed_calls_new_shown(struct recording *recording,
                                          const struct timed_calls *recorded)
{
    struct timed_calls *calls = timed_calls_new(recording, &recorded->filter);
    calls->recording = recording;
    calls->recorded = recorded;
    return calls;
}

void timed_calls_free(struct timed_calls *calls)
{
    g_hash_table_destroy(calls->groups);
    g_ptr_array_unref(calls->in_order);
    g_hash_table_destroy(calls->threads_by_tid);
    if (calls->late_calls)
        sorter_finish(calls->late_calls, NULL);
    g_free(calls->returned_ns);
    for (guint i = 0; i < calls->thread_count; i++)
        g_clear_pointer(&calls->lock_waits[i], g_array_unref);
    g_free(calls->lock_waits);
    g_hash_table_destroy(calls->places);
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

static enum call_class class_of(enum call_kind kind, const struct stack *stack)
{
    if (kind <= CALL_RWLOCK || (kind == CALL_FUTEX && wait_kind_of_futex(stack) == WAIT_LOCK))
        return CALL_CLASS_LOCK;
    if (kind <= CALL_SLEEP)
        return CALL_CLASS_WAIT;
    return kind >= CALL_READ && kind <= CALL_CONNECT ? CALL_CLASS_IO : CALL_CLASS_NONE;
}

/* Returns all the flags that the frame has by now. */
static unsigned place_mark(struct timed_calls *calls, const struct frame *frame, unsigned flags)
{
    void *key = GSIZE_TO_POINTER(frame_key(frame));
    flags |= GPOINTER_TO_UINT(g_hash_table_lookup(calls->places, key));
    g_hash_table_insert(calls->places, key, GUINT_TO_POINTER(flags));
    return flags;
}

/* A client's port is new with each connection, and says nothing. */
static char *path_new(const char *path, bool is_accepted)
{
    const char *port = is_accepted && !g_str_has_prefix(path, "unix:") ? strrchr(path, ':') : NULL;
    return port && g_ascii_isdigit(port[1]) ? g_strdup_printf("%.*s:*", (int)(port - path), path)
                                            : g_strdup(path);
}

static bool is_on_accepted(const struct marker_event *marker, enum call_kind kind)
{
    const struct payload *payload = &marker->payload;
    return (kind == CALL_READ || kind == CALL_WRITE) &&
           payload->type->field_count > CALL_FIELD_IS_ACCEPTED &&
           payload->values[CALL_FIELD_IS_ACCEPTED].kind == TACHO_VALUE_BOOL &&
           payload->values[CALL_FIELD_IS_ACCEPTED].natural;
}

static struct group *group_keep(struct timed_calls *calls, struct group *group)
{
    g_hash_table_add(calls->groups, group);
    g_ptr_array_add(calls->in_order, group);
    calls->groups_bytes += sizeof *group + strlen(group->seen.path ?: "");
    return group;
}

static struct group *group_like(struct timed_calls *calls, const struct call_group *key)
{
    return g_hash_table_lookup(calls->groups, key) ?: group_keep(calls, group_new(key));
}

/* The caller frees its path. */
static struct call_group key_new(struct timed_calls *calls, const struct marker_event *marker,
                                 enum call_kind kind)
{
    const struct stack *user = stack_user_frame(marker->stack);
    struct call_group key = {.process = marker->thread->process,
                             .kind = kind,
                             .class = class_of(kind, marker->stack),
                             .is_accepted = is_on_accepted(marker, kind),
                             .caller = user ? user->frame->function : NULL};
    if (user)
        place_mark(calls, user->frame,
                   PLACE_IS_TIMED | (key.is_accepted ? PLACE_SERVES : PLACE_ASKS));
    _Static_assert(CALL_FIELD_ADDRESS == CALL_FIELD_PATH, "one field says what was waited for");
    const struct value *object = &marker->payload.values[CALL_FIELD_ADDRESS];
    if (object->kind == TACHO_VALUE_POINTER && kind != CALL_GIL) /* it has several addresses */
        key.address = object->natural;
    if (object->kind == TACHO_VALUE_TEXT)
        key.path = path_new(object->text, key.is_accepted);
    return key;
}

static struct call_group folded_key(const struct call_group *group)
{
    return (struct call_group){.process = group->process,
                               .kind = group->kind,
                               .class = group->class,
                               .is_accepted = group->is_accepted,
                               .is_folded = true,
                               .is_of_idle = group->is_of_idle,
                               .is_idle = group->is_of_idle,
                               .caller = group->caller};
}

/* Turns the key of a recorded call into that of the same call with the stack `shown`. */
static void key_show(const struct timed_calls *calls, struct call_group *key,
                     const struct stack *shown)
{
    GHashTable *groups = calls->recorded->groups;
    struct call_group folded = folded_key(key);
    const struct call_group *recorded =
        g_hash_table_lookup(groups, key) ?: g_hash_table_lookup(groups, &folded);
    key->is_idle = key->is_of_idle = recorded && recorded->is_idle;
    key->caller = shown ? stack_user_frame(shown)->frame->function : NULL;
}

static void add_holder(struct group *group, const struct thread *holder, uint64_t waited_ns)
{
    if (!holder)
        return;
    if (!group->held_ns)
        group->held_ns = g_hash_table_new(NULL, NULL);
    uint64_t held_ns = GPOINTER_TO_SIZE(g_hash_table_lookup(group->held_ns, holder)) + waited_ns;
    g_hash_table_insert(group->held_ns, (void *)holder, GSIZE_TO_POINTER(held_ns));
    group->seen.holder_count = g_hash_table_size(group->held_ns);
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

static void keep_lock_wait(struct timed_calls *calls, const struct thread *waiter,
                           struct lock_wait wait)
{
    if (calls->lock_wait_count == LOCK_WAITS_MAX)
        return;
    calls->lock_wait_count++;
    wait.start_ns = MAX(wait.start_ns, calls->filter.from_ns);
    wait.end_ns = MIN(wait.end_ns, calls->filter.to_ns);
    GArray **waits = &calls->lock_waits[waiter->index];
    *waits = *waits ?: g_array_new(false, false, sizeof wait);
    g_array_append_val(*waits, wait);
}

static void add_returned(const struct timed_calls *calls, struct group *group,
                         const struct call *call)
{
    add_call(calls, &group->seen, call->start_ns, call->end_ns, call->stack);
    group->seen.bytes += call->bytes;
    group->seen.errors += call->has_failed;
}

static int compare_late_calls(const void *left, const void *right)
{
    const struct late_call *a = left;
    const struct late_call *b = right;
    return strcmp(a->path, b->path) ?: compare_but_paths(&a->key, &b->key);
}

static void put_off(struct timed_calls *calls, const struct call_group *key,
                    const struct call *call)
{
    calls->late_calls = calls->late_calls ?: sorter_new(compare_late_calls, SORTER_BYTES);
    size_t bytes = strlen(key->path ?: "") + 1;
    struct late_call *late = sorter_add(calls->late_calls, sizeof *late + bytes);
    *late = (struct late_call){*key, *call};
    memcpy(late->path, key->path ?: "", bytes);
}

static void add_keyed(struct timed_calls *calls, const struct call_group *key,
                      const struct call *call, const struct thread *waiter)
{
    struct group *group = calls->groups_bytes < GROUPS_BYTES
                              ? group_like(calls, key)
                              : g_hash_table_lookup(calls->groups, key);
    if (group)
        add_returned(calls, group, call);
    else
        put_off(calls, key, call);
    if (group && key->class == CALL_CLASS_LOCK)
        keep_lock_wait(calls, waiter, (struct lock_wait){group, call->start_ns, call->end_ns});
}

void timed_calls_add(struct timed_calls *calls, const struct marker_event *marker)
{
    enum call_kind kind;
    if (!call_kind_of(marker, &kind) || kind >= CALL_LOOP)
        return;
    struct call call = {marker->start_ns, marker->start_ns + marker->duration_ns,
                        .stack = marker->stack};
    const struct value *values = marker->payload.values;
    if (kind >= CALL_ACCEPT && values[CALL_FIELD_BYTES].kind == TACHO_VALUE_UINT)
        call.bytes = values[CALL_FIELD_BYTES].natural;
    call.has_failed = kind >= CALL_ACCEPT && values[CALL_FIELD_ERROR].kind != TACHO_VALUE_NULL;
    const struct thread *waiter = marker->carrier ?: marker->thread;
    int64_t *returned_ns = &calls->returned_ns[waiter->index];
    *returned_ns = MAX(*returned_ns, call.end_ns);

    struct call_group key = key_new(calls, marker, kind);
    if (calls->recorded) {
        call.stack = marker->shown.stack;
        key_show(calls, &key, call.stack);
    }
    if (!marker->shown.is_out_of_focus)
        add_keyed(calls, &key, &call, waiter);
    g_free((char *)key.path);
}

static void fold(struct timed_calls *calls, const struct call_group *group)
{
    struct call_group key = folded_key(group);
    struct call_group *other = &group_like(calls, &key)->seen;
    other->count += group->count;
    other->total_ns += group->total_ns;
    other->bytes += group->bytes;
    other->errors += group->errors;
    if (group->max_ns >= other->max_ns) {
        other->max_ns = group->max_ns;
        other->stack = group->stack;
    }
}

static int compare_groups(const void *left, const void *right)
{
    const struct call_group *a = *(const struct call_group *const *)left;
    const struct call_group *b = *(const struct call_group *const *)right;
    return order_ascending(a->is_idle, b->is_idle) ?: order_descending(a->total_ns, b->total_ns);
}

static void trim(struct timed_calls *calls, GPtrArray *groups)
{
    g_ptr_array_sort(groups, compare_groups);
    while (groups->len > LATE_GROUPS_MAX) {
        struct group *group = g_ptr_array_steal_index(groups, groups->len - 1);
        fold(calls, &group->seen);
        group_free(group);
    }
}

static struct late_call *late_call_next(struct timed_calls *calls)
{
    struct late_call *late = sorter_next(calls->late_calls);
    if (late && late->key.path)
        late->key.path = late->path;
    return late;
}

bool timed_calls_settle(struct timed_calls *calls, GError **error)
{
    if (!calls->late_calls)
        return true;
    g_autoptr(GPtrArray) groups = g_ptr_array_new();
    for (const struct late_call *late = late_call_next(calls); late;) {
        struct group *group = group_new(&late->key);
        for (; late && group_equal(&late->key, &group->seen); late = late_call_next(calls))
            add_returned(calls, group, &late->call);
        g_ptr_array_add(groups, group);
        if (groups->len == 2 * LATE_GROUPS_MAX)
            trim(calls, groups);
    }
    trim(calls, groups);
    for (guint i = 0; i < groups->len; i++)
        group_keep(calls, groups->pdata[i]);
    return sorter_finish(g_steal_pointer(&calls->late_calls), error);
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

    const struct stack *stack = stack_user_frame(wait->stack);
    unsigned flags = place_mark(calls, stack->frame, PLACE_IS_TIMED);
    struct call_group key = {.process = wait->thread->process,
                             .kind = kind,
                             .class = class_of(kind, wait->stack),
                             .is_accepted = flags == (PLACE_IS_TIMED | PLACE_SERVES),
                             .address = wait->blocker.address,
                             .caller = stack->frame->function};
    g_autofree char *path =
        kind >= CALL_ACCEPT && wait->object ? path_new(wait->object, key.is_accepted) : NULL;
    key.path = path;
    if (calls->recorded) {
        if (!recording_has_in_focus(calls->recording, wait->stack))
            return;
        stack = stack_user_frame(recording_show_stack(calls->recording, wait->stack));
        key_show(calls, &key, stack);
    }
    struct group *group = group_like(calls, &key);
    group->seen.open_count++;
    group->seen.symbol = wait->symbol;
    add_holder(group, wait->holder, add_call(calls, &group->seen, start_ns, wait->seen_ns, stack));
}

/* A read from a client, a terminal or a timer waits for work to come. */
static bool awaits_work(const struct call_group *group)
{
    static const char *const SOURCES[] = {"anon_inode:[timerfd]", "anon_inode:[signalfd]",
                                          "anon_inode:inotify", "/dev/pts/", "/dev/tty"};
    for (size_t i = 0; group->path && i < G_N_ELEMENTS(SOURCES); i++) {
        if (g_str_has_prefix(group->path, SOURCES[i]))
            return true;
    }
    return group->is_accepted;
}

/* Only the stack can tell whether a job or a reply comes through these. */
static bool may_await_work(const struct call_group *group)
{
    return !group->path || g_str_has_prefix(group->path, "pipe:") ||
           g_str_has_prefix(group->path, "socket:") || g_str_has_prefix(group->path, "anon_inode:");
}

void timed_calls_tell_wall(const struct timed_calls *calls, struct wall *wall)
{
    for (guint i = 0; i < calls->in_order->len; i++) {
        const struct call_group *group = calls->in_order->pdata[i];
        /* Of a call that had not returned, it is not known whether its socket was accepted. */
        bool is_known = group->count > group->open_count && !may_await_work(group);
        if (group->kind == CALL_READ && group->stack && (awaits_work(group) || is_known))
            wall_settle(wall, group->stack, awaits_work(group));
    }
}

/* A place with markers is left to them, so that no wait counts twice. A stack that does not reach
 * the program could be of any place. */
static void add_sampled(struct timed_calls *calls, const struct stay *stay, bool has_markers)
{
    const struct stack *stack = stay->wait->stack;
    const struct stack *user = stack_user_frame((stay->recorded ?: stay)->wait->stack);
    if (g_hash_table_contains(calls->places, GSIZE_TO_POINTER(frame_key(user->frame))) ||
        (has_markers && frame_is_in_system(user->frame)))
        return;
    struct call_group key = {.process = stay->thread->process,
                             .class = CALL_CLASS_LOCK,
                             .is_sampled = true,
                             .caller = stack_user_frame(stack)->frame->function};
    struct call_group *seen = &group_like(calls, &key)->seen;
    seen->total_ns += stay->total_ns;
    if (stay->max_ns >= seen->max_ns) {
        seen->max_ns = stay->max_ns;
        seen->stack = stack;
    }
}

void timed_calls_add_sampled(struct timed_calls *calls, const struct wall *wall)
{
    g_autoptr(GHashTable) with_markers = g_hash_table_new(NULL, NULL);
    const GPtrArray *groups = (calls->recorded ?: calls)->in_order;
    for (guint i = 0; i < groups->len; i++) {
        const struct call_group *group = groups->pdata[i];
        if (group->class != CALL_CLASS_IO && !group->is_sampled)
            g_hash_table_add(with_markers, (void *)group->process);
    }
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, wall->stays);
    for (const struct stay *stay; g_hash_table_iter_next(&iterator, (void **)&stay, NULL);) {
        if (stay->wait->kind == WAIT_LOCK && (stay->recorded || !calls->recorded))
            add_sampled(calls, stay, g_hash_table_contains(with_markers, stay->thread->process));
    }
}

void timed_calls_ask_wall(struct timed_calls *calls, const struct wall *wall)
{
    for (guint i = 0; i < calls->in_order->len; i++) {
        struct call_group *group = calls->in_order->pdata[i];
        if (group->kind == CALL_READ && !may_await_work(group))
            group->is_idle = awaits_work(group);
        else if (group->kind == CALL_READ || group->class == CALL_CLASS_WAIT)
            group->is_idle = awaits_work(group) || wall_is_idle(wall, group->stack);
    }
    timed_calls_add_sampled(calls, wall);
}

void timed_calls_add_holders(struct timed_calls *calls, const struct thread *waiter,
                             struct spans *links)
{
    const GArray *waits = calls->lock_waits[waiter->index];
    for (guint i = 0; waits && i < waits->len; i++) {
        const struct lock_wait *wait = &g_array_index(waits, struct lock_wait, i);
        /* Links come latest first, and may overlap. */
        int64_t until_ns = wait->end_ns;
        SPANS_EACH(span, links, wait->start_ns, wait->end_ns) {
            const struct link *link = span->item;
            int64_t start_ns = MAX(link->start_ns, wait->start_ns);
            int64_t end_ns = MIN(link->end_ns, until_ns);
            if (start_ns >= end_ns || (link->kind != LINK_LOCK && link->kind != LINK_FILE_LOCK &&
                                       link->kind != LINK_FUTEX))
                continue;
            add_holder(wait->group, link->waker, end_ns - start_ns);
            until_ns = start_ns;
        }
    }
}

GPtrArray *timed_calls_rank(const struct timed_calls *calls, enum call_class class)
{
    GPtrArray *groups = g_ptr_array_new();
    for (guint i = 0; i < calls->in_order->len; i++) {
        struct call_group *group = calls->in_order->pdata[i];
        if (group->class == class)
            g_ptr_array_add(groups, group);
    }
    g_ptr_array_sort(groups, compare_groups);
    return groups;
}

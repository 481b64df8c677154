/* A marker's end pairs with the latest start of the same name and target.
 *
 * One thread's records arrive in the order it made them, so its own halves are matched as they
 * come. Different threads' records arrive in no order, so halves that cross threads, and those that
 * are left over, are sorted by time and matched in a second round at the end of the recording.
 *
 * A round keeps its open starts in a table. A full table is emptied into a sorter, and so is every
 * later end that finds no start in the table. Each name's halves come back from there latest first,
 * so that a start takes the nearest end after it, and starts that never end need no room.
 */
#include "tool/recording/read/pairing.h"

#include "tool/recording/read/payload.h"
#include "tool/recording/traffic.h"
#include "tool/util/scratch.h"
#include "tool/util/sorter.h"

enum {
    ENDS_FILTER_SIZE = 1 << 16
};

/* Halves can pair if their keys are equal. */
struct key {
    const struct thread *thread;
    uint64_t member;
    const char *name;
    guint hash;      /* of those three */
    uint32_t breaks; /* that the thread had before it; 0 in the second round */
};

/* One block of bytes, which can be moved. Its name and then its payload follow it, and its pointers
 * to them are right only after half_open(). */
struct half {
    struct key key;
    struct marker_event marker;
    uint64_t number; /* in the order of its round */
    uint32_t size_bytes;
    uint32_t payload_offset;
    struct half *below; /* in a stack */
    char name[];
};

typedef void half_taker(struct pairing *pairing, const struct key *key,
                        const struct marker_event *marker);

struct round {
    struct pairing *pairing;
    half_taker *leave; /* takes a half without a partner */
    GHashTable *open;  /* a set: the top of each key's stack of starts */
    size_t open_bytes;
    uint64_t count;
    struct sorter *overflow; /* NULL until the table has been full */
};

struct pairing {
    struct pool *pool;
    size_t memory_bytes;
    marker_taker *give;
    void *state;
    GHashTable *breaks; /* counts, by thread */
    struct round own;
    struct sorter *waiting;          /* for the second round */
    bool has_ends[ENDS_FILTER_SIZE]; /* by a key's hash; false is certain */
};

static guint key_hash(const void *key)
{
    return ((const struct key *)key)->hash + ((const struct key *)key)->breaks * 8191;
}

static gboolean key_equal(const void *left, const void *right)
{
    const struct key *a = left;
    const struct key *b = right;
    return a->thread == b->thread && a->member == b->member && a->breaks == b->breaks &&
           strcmp(a->name, b->name) == 0;
}

static size_t payload_offset(const struct marker_event *marker)
{
    return sizeof(struct half) + (strlen(marker->name) + 8) / 8 * 8;
}

static size_t half_size(const struct marker_event *marker)
{
    return payload_offset(marker) + payload_packed_size(marker->payload);
}

static struct half *half_open(struct half *half)
{
    half->key.name = half->marker.name = half->name;
    half->marker.payload =
        payload_unpack(half->marker.payload.type, (char *)half + half->payload_offset);
    return half;
}

static struct half *half_fill(struct half *half, size_t bytes, const struct key *key,
                              const struct marker_event *marker, uint64_t number)
{
    *half = (struct half){*key, *marker, number, bytes, payload_offset(marker), NULL};
    memcpy(half->name, marker->name, strlen(marker->name) + 1);
    payload_pack(marker->payload, (char *)half + half->payload_offset);
    return half;
}

static void half_sort(struct sorter *sorter, const struct key *key,
                      const struct marker_event *marker, uint64_t number)
{
    size_t bytes = half_size(marker);
    half_fill(sorter_add(sorter, bytes), bytes, key, marker, number);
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
    if (!whole.stack_thread) {
        whole.shown = end->shown;
        whole.stack = end->stack;
        whole.stack_thread = end->stack_thread;
        whole.stack_ns = end->stack_ns;
    }
    pairing->give(pairing->state, &whole);
}

static void give_alone(struct pairing *pairing, const struct key *key,
                       const struct marker_event *marker)
{
    struct marker_event alone = *marker;
    int64_t start_ns = network_start_ns(marker);
    if (alone.phase == MARKER_UNSTARTED && start_ns != NETWORK_NO_START) {
        alone.phase = MARKER_INTERVAL;
        alone.start_ns = MIN(start_ns, marker->start_ns);
        alone.duration_ns = marker->start_ns - alone.start_ns;
    }
    if (alone.phase == MARKER_UNENDED)
        alone.duration_ns = MAX(key->thread->end_ns - alone.start_ns, 0);
    pairing->give(pairing->state, &alone);
}

/* One round of matching. */

static struct round round_new(struct pairing *pairing, half_taker *leave)
{
    return (struct round){pairing, leave, .open = g_hash_table_new(key_hash, key_equal)};
}

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

static int compare_keys_then_latest(const void *left, const void *right)
{
    const struct half *a = left;
    const struct half *b = right;
    return ORDER(a->key.hash, b->key.hash)
               ?: ORDER(a->key.thread->index, b->key.thread->index)
               ?: ORDER(a->key.member, b->key.member) ?: ORDER(a->key.breaks, b->key.breaks)
               ?: strcmp(a->name, b->name) ?: ORDER(b->number, a->number);
}

/* Moves the open starts to the overflow. Without one, they have no partner. */
static void round_empty(struct round *round)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, round->open);
    for (void *top; g_hash_table_iter_next(&iterator, &top, NULL);) {
        for (struct half *half = top, *below; half; half = below) {
            below = half->below;
            if (round->overflow)
                half_sort(round->overflow, &half->key, &half->marker, half->number);
            else
                round->leave(round->pairing, &half->key, &half->marker);
            g_free(half);
        }
    }
    g_hash_table_remove_all(round->open);
    round->open_bytes = 0;
}

static void round_add_start(struct round *round, const struct key *key,
                            const struct marker_event *start)
{
    size_t bytes = half_size(start);
    struct half *half = half_open(half_fill(g_malloc0(bytes), bytes, key, start, round->count++));
    half->below = g_hash_table_lookup(round->open, key);
    g_hash_table_add(round->open, half);
    round->open_bytes += bytes;
    size_t memory_bytes = round->pairing->memory_bytes;
    if (round->open_bytes > memory_bytes) {
        round->overflow = round->overflow ?: sorter_new(compare_keys_then_latest, memory_bytes);
        round_empty(round);
    }
}

static void round_add_end(struct round *round, const struct key *key,
                          const struct marker_event *end)
{
    struct half *start = g_hash_table_lookup(round->open, key);
    if (!start) {
        if (round->overflow)
            half_sort(round->overflow, key, end, round->count++);
        else
            round->leave(round->pairing, key, end);
        return;
    }
    if (start->below)
        g_hash_table_add(round->open, start->below);
    else
        g_hash_table_remove(round->open, start);
    round->open_bytes -= start->size_bytes;
    give_pair(round->pairing, start->marker, end);
    g_free(start);
}

static void round_add(struct round *round, const struct key *key, const struct marker_event *marker)
{
    if (marker->phase == MARKER_UNENDED)
        round_add_start(round, key, marker);
    else
        round_add_end(round, key, marker);
}

/* The ends of one key that wait for their starts: the nearest in memory, and the rest below it. */
struct ends {
    GByteArray *nearest; /* empty if there are none */
    struct scratch scratch;
    struct scratch_stack farther;
};

static struct half *ends_top(const struct ends *ends)
{
    return ends->nearest->len > 0 ? half_open((struct half *)ends->nearest->data) : NULL;
}

static void ends_push(struct ends *ends, const struct half *end)
{
    if (ends->nearest->len > 0)
        scratch_push(&ends->scratch, &ends->farther, ends->nearest->data, ends->nearest->len);
    g_byte_array_set_size(ends->nearest, 0);
    g_byte_array_append(ends->nearest, (const guint8 *)end, end->size_bytes);
}

static void ends_pop(struct ends *ends)
{
    if (!scratch_pop(&ends->scratch, &ends->farther, ends->nearest))
        g_byte_array_set_size(ends->nearest, 0);
}

static void ends_leave(struct ends *ends, struct round *round)
{
    for (const struct half *end; (end = ends_top(ends)); ends_pop(ends))
        round->leave(round->pairing, &end->key, &end->marker);
}

static bool round_match_overflow(struct round *round, GError **error)
{
    g_autoptr(GByteArray) nearest = g_byte_array_new();
    struct ends ends = {.nearest = nearest};
    for (struct half *half; (half = sorter_next(round->overflow));) {
        const struct half *end = ends_top(&ends);
        half_open(half);
        if (end && !key_equal(end, half)) {
            ends_leave(&ends, round);
            end = NULL;
        }
        if (half->marker.phase == MARKER_UNSTARTED) {
            ends_push(&ends, half);
        } else if (end) {
            give_pair(round->pairing, half->marker, &end->marker);
            ends_pop(&ends);
        } else {
            round->leave(round->pairing, &half->key, &half->marker);
        }
    }
    ends_leave(&ends, round);
    bool is_whole = scratch_check(&ends.scratch, error);
    scratch_close(&ends.scratch);
    return sorter_finish(round->overflow, is_whole ? error : NULL) && is_whole;
}

static bool round_finish(struct round *round, GError **error)
{
    round_empty(round);
    g_hash_table_destroy(round->open);
    return !round->overflow || round_match_overflow(round, error);
}

/* The two rounds. */

static int compare_times(const void *left, const void *right)
{
    return ORDER(((const struct half *)left)->marker.start_ns,
                 ((const struct half *)right)->marker.start_ns);
}

static uint32_t breaks_of(const struct pairing *pairing, const struct thread *thread)
{
    return GPOINTER_TO_UINT(g_hash_table_lookup(pairing->breaks, thread));
}

static void put_off(struct pairing *pairing, const struct key *key,
                    const struct marker_event *marker)
{
    struct key unbroken = *key;
    unbroken.breaks = 0;
    half_sort(pairing->waiting, &unbroken, marker, 0);
}

/* A start is spared the second round if a break followed it, or if no end can be left for it. */
static void leave_own(struct pairing *pairing, const struct key *key,
                      const struct marker_event *marker)
{
    if (marker->phase == MARKER_UNENDED && (key->breaks != breaks_of(pairing, key->thread) ||
                                            !pairing->has_ends[key->hash % ENDS_FILTER_SIZE]))
        give_alone(pairing, key, marker);
    else
        put_off(pairing, key, marker);
}

struct pairing *pairing_new(struct pool *pool, size_t memory_bytes, marker_taker *give, void *state)
{
    struct pairing *pairing = g_new0(struct pairing, 1);
    pairing->pool = pool;
    pairing->memory_bytes = memory_bytes;
    pairing->give = give;
    pairing->state = state;
    pairing->breaks = g_hash_table_new(NULL, NULL);
    pairing->own = round_new(pairing, leave_own);
    pairing->waiting = sorter_new(compare_times, memory_bytes);
    return pairing;
}

void pairing_add(struct pairing *pairing, const struct marker_event *marker, uint64_t member,
                 bool is_own)
{
    const struct thread *thread = marker->thread;
    /* Requests overlap in any way. Both halves say when theirs began, so no loss can mix them up.
     */
    if (type_is_network(marker->payload.type)) {
        member = (uint64_t)network_start_ns(marker);
        is_own = false;
    }
    guint hash = g_str_hash(marker->name) + (thread->index + (guint)member) * 0x9e3779b1;
    struct key key = {thread, member, marker->name, hash, breaks_of(pairing, thread)};
    if (marker->phase == MARKER_UNSTARTED)
        pairing->has_ends[key.hash % ENDS_FILTER_SIZE] = true;
    if (is_own)
        round_add(&pairing->own, &key, marker);
    else
        put_off(pairing, &key, marker);
}

void pairing_break(struct pairing *pairing, const struct thread *thread)
{
    g_hash_table_insert(pairing->breaks, (void *)thread,
                        GUINT_TO_POINTER(breaks_of(pairing, thread) + 1));
}

bool pairing_finish(struct pairing *pairing, GError **error)
{
    bool is_whole = round_finish(&pairing->own, error);
    struct round by_time = round_new(pairing, give_alone);
    for (struct half *half; is_whole && (half = sorter_next(pairing->waiting));)
        round_add(&by_time, &half_open(half)->key, &half->marker);
    is_whole &= sorter_finish(pairing->waiting, is_whole ? error : NULL);
    is_whole &= round_finish(&by_time, is_whole ? error : NULL);
    g_hash_table_destroy(pairing->breaks);
    g_free(pairing);
    return is_whole;
}

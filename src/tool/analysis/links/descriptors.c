/* An io.woken is matched with an io.wake that was made during its wait, at the other end of the
 * same object: a write for a read, and a read for a write that waited for room. */
#include "tool/analysis/links/descriptors.h"

#include "common/format/requests.h"
#include "tool/analysis/order.h"

enum {
    CANDIDATES_MAX = 64,   /* wakes that are tried for one wait, from the last one back */
    WAKE_UP_NS = 50 * 1000 /* two wakes that are closer than this cannot be told apart by order */
};

/* One direction at one end. */
struct side {
    uint64_t end;
    bool is_write;
};

struct handoff {
    struct side side;
    uint64_t other_end;
    const struct thread *thread;
    const char *peer;
    int64_t time_ns;
    int64_t since_ns;
    struct link_request request;
    uint32_t offset;
    uint8_t kind;   /* enum link_kind */
    bool is_shared; /* other connections may have the same ends */
};

/* What is known of an end from all of the recording, and not only the windows. */
struct end {
    uint64_t id;
    uint64_t other_id;
    bool has_side[2]; /* by is_write */
};

struct descriptors {
    struct link_search *search;
    GArray *wakes; /* both of struct handoff */
    GArray *waits;
    GHashTable *ends; /* a set */
    bool lacks_ends;
    const struct marker_type *type; /* the last that was found to be HANDOFF_TYPE */
};

static void *begin(struct link_search *search)
{
    struct descriptors descriptors = {
        .search = search,
        .wakes = g_array_new(false, false, sizeof(struct handoff)),
        .waits = g_array_new(false, false, sizeof(struct handoff)),
        .ends = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL),
    };
    return g_memdup2(&descriptors, sizeof descriptors);
}

/* NULL if there is no room. */
static struct end *end_of(struct descriptors *descriptors, uint64_t id)
{
    struct end *end = g_hash_table_lookup(descriptors->ends, &id);
    if (!end && g_hash_table_size(descriptors->ends) < LINK_RECORDS_MAX) {
        end = g_memdup2(&(struct end){.id = id}, sizeof *end);
        g_hash_table_add(descriptors->ends, end);
    }
    descriptors->lacks_ends |= !end;
    return end;
}

static void ends_note(struct descriptors *descriptors, const struct handoff *handoff)
{
    struct end *own = end_of(descriptors, handoff->side.end);
    if (own)
        own->has_side[handoff->side.is_write] = true;
    /* One of a socketpair that came through exec does not know the other, which may know it. */
    bool is_pair = handoff->other_end != 0 && handoff->other_end <= UINT32_MAX;
    struct end *other = is_pair ? end_of(descriptors, handoff->other_end) : NULL;
    if (other)
        other->other_id = handoff->side.end;
}

static uint64_t natural_of(const struct value *value)
{
    return value->kind == TACHO_VALUE_UINT || value->kind == TACHO_VALUE_POINTER ||
                   value->kind == TACHO_VALUE_BOOL
               ? value->natural
               : 0;
}

static bool is_handoff(struct descriptors *descriptors, const struct marker_event *marker)
{
    const struct marker_type *type = marker->payload.type;
    if (marker->phase != MARKER_INSTANT || !type || !marker->carrier)
        return false;
    if (type != descriptors->type &&
        (type->field_count < HANDOFF_FIELD_COUNT || !g_str_equal(type->name, HANDOFF_TYPE)))
        return false;
    descriptors->type = type;
    return marker->payload.values[HANDOFF_FIELD_OBJECT].kind == TACHO_VALUE_TEXT;
}

static struct handoff handoff_of(const struct marker_event *marker)
{
    const struct value *values = marker->payload.values;
    const char *object = values[HANDOFF_FIELD_OBJECT].text;
    const struct value *request = &values[HANDOFF_FIELD_REQUEST];
    const struct value *since = &values[HANDOFF_FIELD_SINCE];
    return (struct handoff){
        .side = {natural_of(&values[HANDOFF_FIELD_END]),
                 natural_of(&values[HANDOFF_FIELD_IS_WRITE]) != 0},
        .other_end = natural_of(&values[HANDOFF_FIELD_OTHER_END]),
        .thread = marker->carrier,
        .time_ns = MAX(marker->start_ns, 0),
        .since_ns = MAX(since->kind == TACHO_VALUE_TIME ? since->integer : marker->start_ns, 0),
        .request = {request->kind == TACHO_VALUE_TIME,
                    request->kind == TACHO_VALUE_TIME ? request->integer : 0},
        .offset = (uint32_t)natural_of(&values[HANDOFF_FIELD_OFFSET]),
        .kind = g_str_equal(object, HANDOFF_PIPE)      ? LINK_PIPE
                : g_str_equal(object, HANDOFF_EVENTFD) ? LINK_EVENTFD
                                                       : LINK_SOCKET,
        .is_shared = g_str_equal(object, HANDOFF_UNIX),
    };
}

static void add_marker(void *state, const struct marker_event *marker)
{
    struct descriptors *descriptors = state;
    if (!is_handoff(descriptors, marker))
        return;
    struct handoff handoff = handoff_of(marker);
    bool is_wake = g_str_equal(marker->name, HANDOFF_WAKE_NAME);
    if (handoff.side.end == 0 || (!is_wake && handoff.since_ns >= handoff.time_ns))
        return;
    ends_note(descriptors, &handoff);
    if (!link_search_wants(descriptors->search, handoff.since_ns, handoff.time_ns))
        return;
    if (descriptors->wakes->len + descriptors->waits->len == LINK_RECORDS_MAX) {
        descriptors->search->is_cut_short = true;
        return;
    }
    const struct value *peer = &marker->payload.values[HANDOFF_FIELD_PEER];
    if (peer->kind == TACHO_VALUE_TEXT && strnlen(peer->text, PEER_NAME_BYTES) < PEER_NAME_BYTES)
        handoff.peer = g_string_chunk_insert_const(descriptors->search->texts, peer->text);
    g_array_append_val(is_wake ? descriptors->wakes : descriptors->waits, handoff);
}

static int side_order(struct side a, struct side b)
{
    return order_ascending(a.end, b.end) ?: order_ascending(a.is_write, b.is_write);
}

static int wake_order(const void *left, const void *right)
{
    const struct handoff *a = left;
    const struct handoff *b = right;
    return side_order(a->side, b->side)
               ?: order_ascending((uint64_t)a->time_ns, (uint64_t)b->time_ns);
}

static int wait_order(const void *left, const void *right)
{
    const struct handoff *a = left;
    const struct handoff *b = right;
    return order_ascending(a->thread->index, b->thread->index)
               ?: order_ascending((uint64_t)a->since_ns, (uint64_t)b->since_ns);
}

/* How many wakes sort no later than `like`. */
static guint wakes_through(const GArray *wakes, const struct handoff *like)
{
    guint low = 0;
    for (guint high = wakes->len; low < high;) {
        guint middle = low + (high - low) / 2;
        if (wake_order(&g_array_index(wakes, struct handoff, middle), like) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* The last of some wakes, and the last that another thread made. */
struct candidates {
    const struct handoff *last;
    const struct handoff *rival;
};

static void candidates_add(struct candidates *candidates, const struct handoff *earlier)
{
    if (!candidates->last)
        candidates->last = earlier;
    else if (!candidates->rival && earlier->thread != candidates->last->thread)
        candidates->rival = earlier;
}

static bool is_clearly_last(struct candidates candidates, const struct handoff *wait)
{
    return !candidates.rival || candidates.last->time_ns - candidates.rival->time_ns - WAKE_UP_NS >
                                    wait->time_ns - candidates.last->time_ns;
}

/* Of Unix connections that have the same ends, the one that wrote the byte that was read is meant.
 */
static const struct handoff *wake_of(const struct descriptors *descriptors,
                                     const struct handoff *wait, struct side other)
{
    guint count =
        wakes_through(descriptors->wakes, &(struct handoff){other, .time_ns = wait->time_ns});
    struct candidates any = {0};
    struct candidates in_step = {0};
    for (guint i = count; i > 0 && count - i < CANDIDATES_MAX; i--) {
        const struct handoff *wake = &g_array_index(descriptors->wakes, struct handoff, i - 1);
        if (side_order(wake->side, other) != 0 || wake->time_ns <= wait->since_ns)
            break;
        if (wake->thread == wait->thread)
            continue;
        candidates_add(&any, wake);
        if (wake->side.is_write && wake->offset == wait->offset)
            candidates_add(&in_step, wake);
    }
    if (!wait->is_shared)
        return any.last;
    if (in_step.last)
        return is_clearly_last(in_step, wait) ? in_step.last : NULL;
    return any.rival ? NULL : any.last;
}

/* Returns false if the wait has neither a waker nor a peer outside the recording. */
static bool link_of(const struct descriptors *descriptors, const struct handoff *wait,
                    struct link *link)
{
    const struct end *own = g_hash_table_lookup(descriptors->ends, &wait->side.end);
    struct side other = {wait->other_end ?: own ? own->other_id : 0, !wait->side.is_write};
    *link = (struct link){.kind = wait->kind,
                          .waiter = wait->thread,
                          .start_ns = wait->since_ns,
                          .end_ns = wait->time_ns,
                          .object = wait->peer,
                          .waiter_request = wait->request};
    const struct handoff *wake = wake_of(descriptors, wait, other);
    if (wake) {
        link->waker = wake->thread;
        link->waker_request = wake->request;
        link->end_ns = wake->side.is_write ? wake->time_ns : wait->time_ns;
        return true;
    }
    const struct end *seen = g_hash_table_lookup(descriptors->ends, &other.end);
    bool is_recorded = seen ? seen->has_side[other.is_write] ||
                                  (wait->kind == LINK_SOCKET && seen->has_side[!other.is_write])
                            : descriptors->lacks_ends;
    link->peer = wait->peer;
    return wait->peer && !is_recorded;
}

/* A loop's wait has a record for each descriptor that was read next. The first write ended it. */
static bool is_same_wait(const struct link *a, const struct link *b)
{
    return a->waiter == b->waiter && a->start_ns == b->start_ns && !a->waiter_request.is_known &&
           !b->waiter_request.is_known;
}

static void finish(void *state)
{
    struct descriptors *descriptors = state;
    GArray *found = descriptors->search->found;
    guint first = found->len;
    g_array_sort(descriptors->wakes, wake_order);
    g_array_sort(descriptors->waits, wait_order);
    for (guint i = 0; i < descriptors->waits->len; i++) {
        struct link link;
        if (!link_of(descriptors, &g_array_index(descriptors->waits, struct handoff, i), &link))
            continue;
        struct link *last =
            found->len > first ? &g_array_index(found, struct link, found->len - 1) : NULL;
        if (!last || !is_same_wait(last, &link))
            g_array_append_val(found, link);
        else if (link.end_ns < last->end_ns)
            *last = link;
    }
    g_array_unref(descriptors->wakes);
    g_array_unref(descriptors->waits);
    g_hash_table_destroy(descriptors->ends);
    g_free(descriptors);
}

const struct link_source LINKS_OF_DESCRIPTORS = {
    .begin = begin, .marker = add_marker, .finish = finish};

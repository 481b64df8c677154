#include "tool/analysis/links/records.h"

#include "tool/analysis/timed_calls.h"

#define NAME_OF(kind, name, ...) name,

bool wake_kind_of(const struct marker_event *marker, enum wake_kind *kind)
{
    static const char *const NAMES[] = {WAKE_KINDS(NAME_OF)};
    const struct marker_type *type = marker->payload.type;
    if (!type || !g_str_has_prefix(type->name, WAKE_TYPE_NAME) ||
        type->field_count < WAKE_FIELD_COUNT || !marker->carrier)
        return false;
    for (*kind = 0; *kind < WAKE_KIND_COUNT; ++*kind) {
        if (g_str_equal(marker->name, NAMES[*kind]))
            return true;
    }
    return false;
}

bool wanted_call_of(struct link_search *search, const struct marker_event *marker,
                    enum call_kind *kind)
{
    return marker->duration_ns > 0 && marker->carrier &&
           link_search_wants(search, marker->start_ns, marker_end_ns(marker)) &&
           call_kind_of(marker, kind);
}

static const struct value *field_of(const struct marker_event *marker, uint32_t field)
{
    static const struct value NONE = {.kind = TACHO_VALUE_NULL};
    return field < marker->payload.type->field_count ? &marker->payload.values[field] : &NONE;
}

int64_t field_number(const struct marker_event *marker, uint32_t field, int64_t otherwise)
{
    const struct value *value = field_of(marker, field);
    bool is_number = value->kind != TACHO_VALUE_NULL && value->kind != TACHO_VALUE_TEXT &&
                     value->kind != TACHO_VALUE_DOUBLE;
    return is_number ? value->integer : otherwise;
}

const char *field_text(const struct marker_event *marker, uint32_t field)
{
    const struct value *value = field_of(marker, field);
    return value->kind == TACHO_VALUE_TEXT ? value->text : NULL;
}

bool record_keep(struct link_search *search, GArray *records, const void *record)
{
    bool has_room = records->len < LINK_RECORDS_MAX;
    if (has_room)
        g_array_append_vals(records, record, 1);
    search->is_cut_short |= !has_room;
    return has_room;
}

guint records_until(GArray *records, const void *key, GCompareFunc compare)
{
    size_t size_bytes = g_array_get_element_size(records);
    guint low = 0;
    for (guint high = records->len; low < high;) {
        guint middle = low + (high - low) / 2;
        if (compare(records->data + middle * size_bytes, key) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool wake_room_take(struct wake_room *room, struct link_search *search, int64_t time_ns)
{
    bool is_inside = link_search_wants(search, time_ns, time_ns);
    guint *count = is_inside ? &room->inside : &room->outside;
    if (*count < (is_inside ? LINK_RECORDS_MAX : LINK_RECORDS_MAX / 4)) {
        ++*count;
        return true;
    }
    room->lacks_from_ns = room->lacks_any ? MIN(room->lacks_from_ns, time_ns) : time_ns;
    room->lacks_to_ns = room->lacks_any ? MAX(room->lacks_to_ns, time_ns) : time_ns;
    room->lacks_any = true;
    room->lacks_inside |= is_inside;
    return false;
}

bool wake_room_covers(const struct wake_room *room, struct link_search *search, int64_t start_ns,
                      int64_t end_ns)
{
    bool is_covered = !room->lacks_any || end_ns < room->lacks_from_ns ||
                      start_ns > room->lacks_to_ns ||
                      (!room->lacks_inside && link_search_wants(search, end_ns, end_ns));
    search->is_cut_short |= !is_covered;
    return is_covered;
}

bool link_keep(struct link_search *search, guint *count, struct link link)
{
    if (*count >= LINK_RECORDS_MAX) {
        search->is_cut_short = true;
        return false;
    }
    if (link.start_ns < link.end_ns && link.waker != link.waiter && (link.waker || link.peer) &&
        link_search_wants(search, link.start_ns, link.end_ns)) {
        g_array_append_val(search->found, link);
        ++*count;
    }
    return true;
}

const char *peer_named(struct link_search *search, const char *what, uint32_t id)
{
    g_autofree char *name = g_strdup_printf("%s %u", what, id);
    return g_string_chunk_insert_const(search->texts, name);
}

struct thread_ids {
    GPtrArray *threads; /* by id, then start */
};

static int compare_threads(const void *left, const void *right)
{
    const struct thread *a = *(const struct thread *const *)left;
    const struct thread *b = *(const struct thread *const *)right;
    return ORDER(a->tid, b->tid) ?: ORDER(a->start_ns, b->start_ns);
}

struct thread_ids *thread_ids_new(const struct recording *recording)
{
    struct thread_ids ids = {g_ptr_array_new()};
    for (guint i = 0; i < recording->threads->len; i++) {
        struct thread *thread = recording->threads->pdata[i];
        if (!thread->is_fiber)
            g_ptr_array_add(ids.threads, thread);
    }
    g_ptr_array_sort(ids.threads, compare_threads);
    return g_memdup2(&ids, sizeof ids);
}

void thread_ids_free(struct thread_ids *ids)
{
    g_ptr_array_unref(ids->threads);
    g_free(ids);
}

GPtrArray *thread_ids_find(const struct thread_ids *ids, uint32_t tid, int64_t from_ns,
                           int64_t to_ns)
{
    enum {
        LOOKS_MAX = 256 /* every container has a thread 1 */
    };
    const struct thread *const *threads = (const void *)ids->threads->pdata;
    guint after = 0;
    for (guint high = ids->threads->len; after < high;) {
        guint middle = after + (high - after) / 2;
        const struct thread *thread = threads[middle];
        if (thread->tid < tid || (thread->tid == tid && thread->start_ns <= to_ns))
            after = middle + 1;
        else
            high = middle;
    }
    guint first = after;
    while (first > 0 && after - first < LOOKS_MAX && threads[first - 1]->tid == tid)
        first--;
    GPtrArray *found = g_ptr_array_new();
    for (guint i = first; i < after; i++) {
        if (threads[i]->end_ns >= from_ns)
            g_ptr_array_add(found, (void *)threads[i]);
    }
    return found;
}

const struct thread *thread_ids_pick(const struct thread_ids *ids, uint32_t tid, int64_t time_ns,
                                     const struct process *near)
{
    g_autoptr(GPtrArray) found = thread_ids_find(ids, tid, time_ns, time_ns);
    for (guint i = 0; i < found->len; i++) {
        if (((const struct thread *)found->pdata[i])->process == near)
            return found->pdata[i];
    }
    return found->len == 1 ? found->pdata[0] : NULL;
}

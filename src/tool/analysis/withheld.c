/* Both counters rise only once the CPU has been given back. So a rise accounts for a stretch that
 * ended between its two readings, even if that began before the first. */
#include "tool/analysis/withheld.h"

#include "common/format/scheduling.h"

enum {
    RISES_MAX = 100000,
    SLACK_NS = 2000000, /* for the end of a stretch that polls placed */
    RISES_PER_STRETCH_MAX = 1024,
};

struct rise {
    int64_t from_ns;
    int64_t amount_ns;
    guint index;
};

struct withheld {
    const struct recording *recording;
    struct spans *windows;
    struct spans (*by_process)[WITHHOLDER_COUNT];
    GPtrArray *rises;
    GHashTable *used_ns; /* by the indices of a rise and a thread */
};

struct withheld *withheld_new(const struct recording *recording, struct spans *windows)
{
    struct withheld *withheld = g_new(struct withheld, 1);
    *withheld = (struct withheld){
        .recording = recording,
        .windows = windows,
        .by_process = g_malloc0_n(recording->processes->len + 1, sizeof *withheld->by_process),
        .rises = g_ptr_array_new_with_free_func(g_free),
        .used_ns = g_hash_table_new(NULL, NULL)};
    return withheld;
}

void withheld_free(struct withheld *withheld)
{
    for (guint i = 0; i < withheld->recording->processes->len; i++) {
        for (enum withholder by = 0; by < WITHHOLDER_COUNT; by++)
            spans_clear(&withheld->by_process[i][by]);
    }
    g_free(withheld->by_process);
    g_ptr_array_unref(withheld->rises);
    g_hash_table_unref(withheld->used_ns);
    g_free(withheld);
}

static int64_t duration_at(const struct payload *payload, enum rise_field field)
{
    const int64_t year_ns = INT64_C(365) * 86400 * 1000000000;
    bool is_given = payload->type && payload->type->field_count > field &&
                    payload->values[field].kind == TACHO_VALUE_DURATION;
    return is_given ? CLAMP(payload->values[field].integer, 0, year_ns) : 0;
}

bool withheld_add(struct withheld *withheld, const struct marker_event *marker)
{
    if (!marker->site->is_scheduling)
        return true;
    bool is_steal = g_str_equal(marker->site->name, STEAL_NAME);
    if (!is_steal && !g_str_equal(marker->site->name, THROTTLED_NAME))
        return true;
    struct rise rise = {marker->start_ns - duration_at(&marker->payload, RISE_PERIOD_NS),
                        duration_at(&marker->payload, RISE_NS), withheld->rises->len};
    struct span span = {.start_ns = rise.from_ns - rise.amount_ns, .end_ns = marker->start_ns};
    if (withheld->windows && !spans_first(withheld->windows, span.start_ns, span.end_ns))
        return true;
    if (withheld->rises->len == RISES_MAX)
        return false;
    g_ptr_array_add(withheld->rises, span.item = g_memdup2(&rise, sizeof rise));
    spans_add(&withheld->by_process[marker->thread->process->index]
                                   [is_steal ? WITHHELD_BY_HYPERVISOR : WITHHELD_BY_QUOTA],
              span);
    return true;
}

static int64_t account(struct withheld *withheld, enum withholder by, const struct thread *thread,
                       struct span stretch, bool uses_up)
{
    int64_t total_ns = 0;
    int looks = 0;
    struct spans *spans = &withheld->by_process[thread->process->index][by];
    SPANS_EACH(span, spans, stretch.start_ns, stretch.end_ns) {
        const struct rise *rise = span->item;
        if (++looks > RISES_PER_STRETCH_MAX)
            break;
        if (stretch.end_ns + SLACK_NS < rise->from_ns)
            continue;
        void *key = GSIZE_TO_POINTER((gsize)rise->index << 32 | thread->index);
        int64_t used_ns = (int64_t)GPOINTER_TO_SIZE(g_hash_table_lookup(withheld->used_ns, key));
        int64_t share_ns =
            MIN(span->end_ns, stretch.end_ns) - MAX(span->start_ns, stretch.start_ns);
        share_ns = MIN(share_ns, rise->amount_ns - used_ns);
        share_ns = MIN(share_ns, stretch.end_ns - stretch.start_ns - total_ns);
        total_ns += share_ns;
        if (uses_up && share_ns > 0)
            g_hash_table_insert(withheld->used_ns, key, GSIZE_TO_POINTER(used_ns + share_ns));
    }
    return total_ns;
}

int64_t withheld_take(struct withheld *withheld, enum withholder by, const struct thread *thread,
                      int64_t from_ns, int64_t to_ns)
{
    return account(withheld, by, thread, (struct span){.start_ns = from_ns, .end_ns = to_ns}, true);
}

void withheld_restore(struct withheld *withheld)
{
    g_hash_table_remove_all(withheld->used_ns);
}

int64_t withheld_peek(struct withheld *withheld, enum withholder by, const struct thread *thread,
                      int64_t from_ns, int64_t to_ns)
{
    return account(withheld, by, thread, (struct span){.start_ns = from_ns, .end_ns = to_ns},
                   false);
}

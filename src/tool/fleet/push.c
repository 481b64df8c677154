#include "tool/fleet/push.h"

#include "tool/fleet/batch.h"
#include "tool/fleet/figures.h"
#include "tool/fleet/interval.h"
#include "tool/fleet/labels.h"
#include "tool/util/each.h"

#include <inttypes.h>

enum {
    BATCH_BYTES = 16 << 20,
    PROCESSES_PER_QUERY = 5000
};

static const int64_t INTERVAL_NS = INT64_C(60) * NS_PER_S;

struct push {
    const struct recording *recording;
    const GArray *labels;
    struct batch *batch;
    GHashTable *intervals; /* by process index and minute */
    void *latest_key;
    struct interval *latest;
    struct clickhouse *server;
    GError *failure; /* of sending stacks */
};

static struct interval *interval_at(void *state, const struct process *process, int64_t time_ns)
{
    struct push *push = state;
    int64_t minute =
        (CLAMP(time_ns, process->start_ns, process->end_ns) - process->start_ns) / INTERVAL_NS;
    void *key = GSIZE_TO_POINTER((uint64_t)process->index << 32 | (uint64_t)minute);
    if (push->latest && key == push->latest_key)
        return push->latest;
    push->latest_key = key;
    push->latest = g_hash_table_lookup(push->intervals, key);
    if (!push->latest) {
        g_autoptr(GTree) labels = labels_of(process, push->labels);
        int64_t start_ns = process->start_ns + minute * INTERVAL_NS;
        uint64_t origin_ns = push->recording->start_unix_ns;
        push->latest = interval_new(process, labels, origin_ns + start_ns,
                                    origin_ns + MIN(start_ns + INTERVAL_NS, process->end_ns));
        g_hash_table_insert(push->intervals, key, push->latest);
    }
    return push->latest;
}

static bool flush(struct clickhouse *server, struct batch *batch, GError **error)
{
    g_autoptr(GVariant) rows = batch_take(batch);
    return rows_send(server, rows, error);
}

/* The texts of stacks are no figures, so they can go ahead of the check for a double push. */
static void add_stack(void *state, const struct interval *interval, uint64_t id,
                      const struct stack *stack)
{
    struct push *push = state;
    if (push->failure)
        return;
    batch_add_stack(push->batch, interval, id, stack);
    if (batch_size_bytes(push->batch) > BATCH_BYTES)
        flush(push->server, push->batch, &push->failure);
}

static bool sum(struct push *push, struct recording *recording, GError **error)
{
    struct summing summing = {push, interval_at, add_stack, NULL};
    if (!sum_events(recording, &summing, error))
        return false;
    if (push->failure)
        return fail(error, "%s", push->failure->message);
    g_autoptr(GPtrArray) baselines =
        g_ptr_array_new_with_free_func((GDestroyNotify)g_hash_table_destroy);
    for (guint i = 0; i < recording->processes->len; i++)
        g_ptr_array_add(baselines, figures_new());
    sum_totals(recording, &summing, (GHashTable **)baselines->pdata);
    return true;
}

static bool others_check(struct clickhouse *server, const struct push *push, GError **error)
{
    const GPtrArray *processes = push->recording->processes;
    g_autoptr(GHashTable) own = g_hash_table_new(NULL, NULL);
    TABLE_EACH(entry, push->intervals)
        g_hash_table_add(own, GSIZE_TO_POINTER(interval_id(entry.value)));
    g_autofree char *date = date_text(push->recording->start_unix_ns);
    for (guint first = 0; first < processes->len; first += PROCESSES_PER_QUERY) {
        g_autoptr(GString) ids = g_string_new(NULL);
        for (guint i = first; i < MIN(processes->len, first + PROCESSES_PER_QUERY); i++)
            g_string_append_printf(ids, "%s%" PRIu64, i > first ? "," : "",
                                   ((const struct process *)processes->pdata[i])->id);
        g_autoptr(GPtrArray) rows = clickhouse_ask(
            server, 2, error,
            "SELECT DISTINCT id, pid FROM %s.%s WHERE date >= '%s' AND process IN (%s)",
            clickhouse_database(server), fleet_table_name(TABLE_INTERVALS), date, ids->str);
        if (!rows)
            return false;
        for (guint i = 0; i < rows->len; i++) {
            char **row = rows->pdata[i];
            if (!g_hash_table_contains(own, GSIZE_TO_POINTER(g_ascii_strtoull(row[0], NULL, 10))))
                return fail(
                    error,
                    "the tables already have process %s, from an agent, from another recording or "
                    "under other labels, so it would count twice; --force sends it anyway",
                    row[1]);
        }
    }
    return true;
}

static bool send_all(struct clickhouse *server, const struct push *push, GError **error)
{
    TABLE_EACH(entry, push->intervals) {
        batch_add_interval(push->batch, entry.value);
        if (batch_size_bytes(push->batch) > BATCH_BYTES && !flush(server, push->batch, error))
            return false;
    }
    return flush(server, push->batch, error);
}

bool fleet_push(struct clickhouse *server, struct recording *recording, const GArray *labels,
                bool is_forced, GError **error)
{
    g_autoptr(GHashTable) intervals =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)interval_free);
    struct push push = {.server = server,
                        .recording = recording,
                        .labels = labels,
                        .batch = batch_new(),
                        .intervals = intervals};
    bool is_sent = sum(&push, recording, error) &&
                   (is_forced || others_check(server, &push, error)) &&
                   send_all(server, &push, error);
    g_clear_error(&push.failure);
    batch_free(push.batch);
    return is_sent;
}

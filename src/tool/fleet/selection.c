#include "tool/fleet/selection.h"

#include "common/format/percentile.h"
#include "tool/analysis/loss_text.h"
#include "tool/fleet/batch.h"
#include "tool/fleet/labels.h"
#include "tool/recording/build/assembly.h"
#include "tool/util/text.h"

#include <inttypes.h>

enum {
    MAX_STACKS = 100000,
    MAX_ZONES = 10000,
    FIRST_QUERY_STACKS = 500,
    ANSWER_BYTES = 16 << 20,
    STACKS_PER_QUERY = 10000 /* a query can have 256 KiB */
};

static uint64_t number_at(const GPtrArray *rows, guint row, guint column)
{
    return g_ascii_strtoull(((char **)rows->pdata[row])[column], NULL, 10);
}

static const char *text_at(const GPtrArray *rows, guint row, guint column)
{
    return ((char **)rows->pdata[row])[column];
}

static void append_match(GString *sql, const struct label *label)
{
    bool is_fixed = label_is_fixed(label->key);
    g_autoptr(GString) value = g_string_new(is_fixed ? "" : label->key);
    g_string_append(g_string_append(value, is_fixed ? "" : "="), label->value);
    bool is_pattern = strchr(label->value, '*') != NULL;
    if (is_pattern) {
        g_string_replace(value, "\\", "\\\\", 0);
        g_string_replace(value, "%", "\\%", 0);
        g_string_replace(value, "_", "\\_", 0);
        g_string_replace(value, "*", "%", 0);
    }
    g_string_append_printf(sql, "%s%s %s ", is_fixed ? "" : "arrayExists(x -> ",
                           is_fixed ? label->key : "x", is_pattern ? "LIKE" : "=");
    sql_append_text(sql, value->str);
    g_string_append(sql, is_fixed ? "" : ", labels)");
}

static void append_dates(GString *sql, int64_t from_unix_s, int64_t to_unix_s)
{
    g_autofree char *from = date_text(MAX(from_unix_s, 0) * NS_PER_S);
    g_autofree char *to = date_text(to_unix_s * NS_PER_S);
    g_string_append_printf(sql, "date >= '%s' AND date <= '%s'", from, to);
}

/* "TABLE [FINAL] [ARRAY JOIN ...] WHERE ...". Without FINAL, a row that was sent again can count
 * twice until the server has merged it. */
static char *rows_source_new(struct clickhouse *server, const struct selection *selection,
                             enum fleet_table table, bool is_final, const char *join)
{
    GString *sql = g_string_new(NULL);
    g_string_printf(sql, "%s.%s %s%s%s WHERE ", clickhouse_database(server),
                    fleet_table_name(table), is_final ? "FINAL " : "", join ? "ARRAY JOIN " : "",
                    join ?: "");
    append_dates(sql, selection->from_unix_s, selection->to_unix_s);
    g_string_append_printf(
        sql, " AND time >= toDateTime(%" PRId64 ") AND time < toDateTime(%" PRId64 ")",
        selection->from_unix_s, selection->to_unix_s);
    const struct label *labels = (const struct label *)selection->labels->data;
    g_autoptr(GHashTable) done = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < selection->labels->len; i++) {
        if (!g_hash_table_add(done, labels[i].key))
            continue;
        for (guint other = i; other < selection->labels->len; other++) {
            if (g_str_equal(labels[other].key, labels[i].key))
                append_match(g_string_append(sql, other == i ? " AND (" : " OR "), &labels[other]);
        }
        g_string_append_c(sql, ')');
    }
    return g_string_free(sql, false);
}

static char *source_new(struct clickhouse *server, const struct selection *selection,
                        enum fleet_table table, const char *join)
{
    return rows_source_new(server, selection, table, true, join);
}

static char *describe(const struct selection *selection)
{
    GString *text = g_string_new(NULL);
    for (guint i = 0; i < selection->labels->len; i++) {
        const struct label *label = &g_array_index(selection->labels, struct label, i);
        g_string_append_printf(text, "%s=%s ", label->key, label->value);
    }
    g_string_append_printf(text, "from %s to %s", text_date(selection->from_unix_s).text,
                           text_date(selection->to_unix_s).text);
    return g_string_free(text, false);
}

/* The sums whose texts are asked for next. */
struct stack_range {
    guint first;
    guint count;
};

/* As many as fill an answer, going by the one before. */
static guint next_count(const GPtrArray *texts)
{
    size_t bytes = 1;
    for (guint i = 0; i < texts->len; i++)
        bytes += strlen(text_at(texts, i, 1)) + strlen(text_at(texts, i, 2));
    return CLAMP((size_t)ANSWER_BYTES * texts->len / bytes, FIRST_QUERY_STACKS, STACKS_PER_QUERY);
}

/* An interval is filed under its end, and the texts of its stacks may be from the day before. */
static bool add_stack_texts(struct clickhouse *server, const struct selection *selection,
                            const GPtrArray *sums, struct stack_range *range,
                            struct recording *recording, struct stack_sum *left, GError **error)
{
    g_autoptr(GString) sql = g_string_new(NULL);
    g_autoptr(GHashTable) positions = g_hash_table_new(g_str_hash, g_str_equal);
    append_dates(sql, selection->from_unix_s - S_PER_DAY, selection->to_unix_s);
    guint first = range->first;
    for (guint i = first; i < MIN(sums->len, first + range->count); i++) {
        g_string_append_printf(sql, "%s%" PRIu64, i == first ? " AND id IN (" : ",",
                               number_at(sums, i, 0));
        g_hash_table_insert(positions, (char *)text_at(sums, i, 0), GUINT_TO_POINTER(i + 1));
    }
    g_autoptr(GPtrArray) texts =
        clickhouse_ask(server, 3, error,
                       "SELECT id, any(functions), any(modules) FROM %s.%s WHERE %s) GROUP BY id",
                       clickhouse_database(server), fleet_table_name(TABLE_STACKS), sql->str);
    for (guint i = 0; texts && i < texts->len; i++) {
        guint position = GPOINTER_TO_UINT(g_hash_table_lookup(positions, text_at(texts, i, 0)));
        if (position-- == 0)
            continue;
        assembly_add_stack(recording, text_at(texts, i, 1), text_at(texts, i, 2),
                           number_at(sums, position, 1), number_at(sums, position, 2));
        left->samples -= MIN(left->samples, number_at(sums, position, 1));
        left->weight_ns -= MIN(left->weight_ns, number_at(sums, position, 2));
    }
    if (texts)
        *range = (struct stack_range){first + range->count, next_count(texts)};
    return texts != NULL;
}

static GPtrArray *stack_sums_ask(struct clickhouse *server, const struct selection *selection,
                                 bool is_final, GError **error)
{
    g_autofree char *source = rows_source_new(server, selection, TABLE_INTERVALS, is_final,
                                              "stacks AS s, stack_samples AS n, stack_ns AS w");
    return clickhouse_ask(
        server, 3, error,
        "SELECT s, sum(n), sum(w) AS weight FROM %s GROUP BY s ORDER BY weight DESC LIMIT %d",
        source, MAX_STACKS);
}

/* FINAL makes this query three times as slow, and is needless if the sums are right without it. */
static GPtrArray *stack_sums_new(struct clickhouse *server, const struct selection *selection,
                                 uint64_t samples, GError **error)
{
    g_autoptr(GPtrArray) sums = stack_sums_ask(server, selection, false, error);
    uint64_t counted = 0;
    for (guint i = 0; sums && i < sums->len; i++)
        counted += number_at(sums, i, 1);
    if (!sums || (counted == samples && sums->len < MAX_STACKS))
        return g_steal_pointer(&sums);
    return stack_sums_ask(server, selection, true, error);
}

static bool add_stacks(struct clickhouse *server, const struct selection *selection,
                       struct stack_sum left, struct recording *recording, GError **error)
{
    g_autoptr(GPtrArray) sums = stack_sums_new(server, selection, left.samples, error);
    struct stack_range range = {0, FIRST_QUERY_STACKS};
    while (sums && range.first < sums->len && !assembly_is_full(recording)) {
        if (!add_stack_texts(server, selection, sums, &range, recording, &left, error))
            return false;
    }
    if (sums && left.samples > 0) {
        assembly_add_stack(recording, "[other stacks]", "", left.samples, left.weight_ns);
        recording_add_notice(recording, "[other stacks] stands for those past the heaviest "
                                        "100,000 or their first 10 million frames, and those "
                                        "whose names never arrived.");
    }
    return sums != NULL;
}

/* Arrays of struct total_bucket, by the text of their zone's id. */
static GHashTable *buckets_by_zone(const GPtrArray *rows)
{
    GHashTable *zones =
        g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)g_array_unref);
    for (guint i = 0; i < rows->len; i++) {
        GArray *buckets = g_hash_table_lookup(zones, text_at(rows, i, 0));
        if (!buckets)
            g_hash_table_insert(zones, (char *)text_at(rows, i, 0),
                                buckets = g_array_new(false, false, sizeof(struct total_bucket)));
        uint64_t number = MIN(number_at(rows, i, 1), FINE_BUCKETS);
        struct total_bucket bucket = {bucket_middle(number, FINE_STEP_BITS), number_at(rows, i, 2),
                                      number};
        g_array_append_val(buckets, bucket);
    }
    return zones;
}

static bool add_zones(struct clickhouse *server, const struct selection *selection,
                      struct recording *recording, GError **error)
{
    g_autofree char *whole = source_new(server, selection, TABLE_ZONES, NULL);
    g_autofree char *joined =
        source_new(server, selection, TABLE_ZONES, "buckets AS b, bucket_calls AS n");
    g_autoptr(GPtrArray) zones =
        clickhouse_ask(server, 5, error,
                       "SELECT zone_id, any(zone), sum(calls), sum(total_ns) AS total, max(max_ns) "
                       "FROM %s GROUP BY zone_id ORDER BY total DESC LIMIT %d",
                       whole, MAX_ZONES);
    g_autoptr(GPtrArray) rows =
        zones ? clickhouse_ask(server, 3, error,
                               "SELECT zone_id, b, sum(n) FROM %s GROUP BY zone_id, b", joined)
              : NULL;
    if (!rows)
        return false;
    g_autoptr(GHashTable) by_zone = buckets_by_zone(rows);
    for (guint i = 0; i < zones->len; i++) {
        const GArray *buckets = g_hash_table_lookup(by_zone, text_at(zones, i, 0));
        struct site_total total = {.calls = number_at(zones, i, 2),
                                   .total_ns = number_at(zones, i, 3),
                                   .max_ns = number_at(zones, i, 4),
                                   .bucket_count = buckets ? buckets->len : 0,
                                   .buckets = buckets ? (const void *)buckets->data : NULL};
        assembly_add_zone(recording, text_at(zones, i, 1), &total);
    }
    if (zones->len == MAX_ZONES)
        recording_add_notice(recording, "Only the 10,000 zones with the most time are included.");
    return true;
}

static bool add_gaps(struct clickhouse *server, const struct selection *selection,
                     struct recording *recording, GError **error)
{
    g_autofree char *source =
        source_new(server, selection, TABLE_INTERVALS, "loss_causes AS cause, loss_records AS n");
    g_autofree char *incidents = source_new(server, selection, TABLE_INCIDENTS, NULL);
    g_autoptr(GPtrArray) rows =
        clickhouse_ask(server, 2, error, "SELECT cause, sum(n) FROM %s GROUP BY cause", source);
    g_autoptr(GPtrArray) gaps =
        rows ? clickhouse_ask(server, 1, error, "SELECT host FROM %s AND kind = 'gap' LIMIT 1",
                              incidents)
             : NULL;
    for (guint i = 0; rows && i < rows->len; i++) {
        for (enum loss_cause cause = 0; cause < LOSS_CAUSE_COUNT; cause++) {
            if (g_str_equal(text_at(rows, i, 0), loss_cause_name(cause)))
                assembly_add_loss(recording, cause, number_at(rows, i, 1));
        }
    }
    if (gaps && gaps->len > 0)
        recording_add_notice(
            recording,
            "Some intervals never arrived, because an agent was not running, its spool "
            "was full or the server refused them; `tacho fleet report` lists them as incidents.");
    return gaps != NULL;
}

struct recording *selection_sum(struct clickhouse *server, const struct selection *selection,
                                GError **error)
{
    g_autofree char *source = source_new(server, selection, TABLE_INTERVALS, NULL);
    g_autofree char *words = describe(selection);
    g_autoptr(GPtrArray) all =
        clickhouse_ask(server, 6, error,
                       "SELECT uniqExact(process), uniqExact(host), sum(cpu_ns), max(rate_hz), "
                       "sum(samples), sum(sampled_ns) FROM %s",
                       source);
    if (all && (all->len == 0 || number_at(all, 0, 0) == 0))
        fail(error,
             "the tables have nothing for %s; check the labels, which match in exact case, and "
             "widen --since",
             words);
    if (!all || all->len == 0 || number_at(all, 0, 0) == 0)
        return NULL;

    uint64_t processes = number_at(all, 0, 0);
    uint64_t hosts = number_at(all, 0, 1);
    g_autofree char *name = g_strdup_printf("%s process%s on %s host%s, %s",
                                            text_count(processes).text, processes == 1 ? "" : "es",
                                            text_count(hosts).text, hosts == 1 ? "" : "s", words);
    struct process process = {.name = name,
                              .end_ns = (selection->to_unix_s - selection->from_unix_s) * NS_PER_S,
                              .cpu_ns = number_at(all, 0, 2),
                              .rate_hz = number_at(all, 0, 3)};
    struct recording *recording =
        assembly_new(selection->from_unix_s * NS_PER_S, &process, processes);
    struct stack_sum samples = {0, number_at(all, 0, 4), number_at(all, 0, 5)};
    if (!add_stacks(server, selection, samples, recording, error) ||
        !add_zones(server, selection, recording, error) ||
        !add_gaps(server, selection, recording, error))
        g_clear_pointer(&recording, recording_close);
    return recording;
}

GPtrArray *selection_slowest(struct clickhouse *server, const struct selection *selection,
                             const char *zone, size_t limit, GError **error)
{
    g_autofree char *source = source_new(server, selection, TABLE_INSTANCES, NULL);
    g_autoptr(GString) choice = g_string_new(zone ? " AND lowerUTF8(zone) = lowerUTF8(" : NULL);
    if (zone) {
        sql_append_text(choice, zone);
        g_string_append_c(choice, ')');
    }
    return clickhouse_ask(server, 8, error,
                          "SELECT start_unix_ns, duration_ns, zone, host, service, pid, thread, "
                          "context FROM %s%s ORDER BY duration_ns DESC LIMIT %zu",
                          source, choice->str, MIN(limit, MAX_STACKS));
}

GPtrArray *selection_incidents(struct clickhouse *server, const struct selection *selection,
                               size_t limit, GError **error)
{
    g_autofree char *source = source_new(server, selection, TABLE_INCIDENTS, NULL);
    return clickhouse_ask(server, 7, error,
                          "SELECT toUInt32(time), kind, host, service, pid, text, path FROM %s "
                          "ORDER BY time DESC LIMIT %zu",
                          source, MIN(limit, MAX_STACKS));
}

#include "tool/fleet/batch.h"

#include "tool/analysis/frames.h"
#include "tool/analysis/loss_text.h"
#include "tool/fleet/interval.h"
#include "tool/fleet/labels.h"
#include "tool/util/each.h"
#include "tool/util/json.h"

#include <inttypes.h>

enum {
    MAX_KNOWN_STACKS = 500000, /* past that, they are sent again */
    ZONES_WITH_INSTANCES = 10, /* the zones with the longest instances */
};

struct rows {
    FILE *stream;
    char *text;
    size_t size_bytes;
};

struct batch {
    struct rows tables[TABLE_COUNT];
    GHashTable *known_stacks;
};

static void rows_open(struct rows *rows)
{
    rows->stream = open_memstream(&rows->text, &rows->size_bytes);
}

struct batch *batch_new(void)
{
    struct batch *batch = g_new0(struct batch, 1);
    for (enum fleet_table table = 0; table < TABLE_COUNT; table++)
        rows_open(&batch->tables[table]);
    batch->known_stacks = g_hash_table_new(NULL, NULL);
    return batch;
}

void batch_free(struct batch *batch)
{
    for (enum fleet_table table = 0; table < TABLE_COUNT; table++) {
        fclose(batch->tables[table].stream);
        free(batch->tables[table].text);
    }
    g_hash_table_destroy(batch->known_stacks);
    g_free(batch);
}

char *date_text(uint64_t unix_ns)
{
    g_autoptr(GDateTime) time = g_date_time_new_from_unix_utc((gint64)(unix_ns / NS_PER_S));
    return g_date_time_format(time, "%F");
}

static struct json *row_begin(struct batch *batch, enum fleet_table table, uint64_t unix_ns,
                              uint64_t id)
{
    struct json *json = json_new(batch->tables[table].stream, JSON_COMPACT);
    g_autofree char *date = date_text(unix_ns);
    json_begin_object(json);
    json_put_string(json, "date", date);
    json_put_uint(json, "id", id);
    return json;
}

static void row_end(struct json *json)
{
    json_end_object(json);
    json_finish(json);
}

static gboolean put_fixed_label(void *key, void *value, void *json)
{
    if (label_is_fixed(key))
        json_put_string(json, key, value);
    return false;
}

static gboolean put_own_label(void *key, void *value, void *json)
{
    g_autofree char *pair = g_strconcat(key, "=", value, NULL);
    if (!label_is_fixed(key))
        json_string(json, pair);
    return false;
}

static void put_filing(struct json *json, uint64_t unix_ns, GTree *labels, uint32_t pid)
{
    g_autofree char *time = g_strdup_printf("%010" PRIu64, unix_ns / NS_PER_S);
    json_put_string(json, "time", time);
    json_put_uint(json, "pid", pid);
    g_tree_foreach(labels, put_fixed_label, json);
    json_put_array(json, "labels");
    g_tree_foreach(labels, put_own_label, json);
    json_end_array(json);
}

static struct json *row_of_interval(struct batch *batch, enum fleet_table table,
                                    const struct interval *interval, uint64_t id)
{
    struct json *json = row_begin(batch, table, interval->end_unix_ns, id);
    put_filing(json, interval->end_unix_ns, interval->labels, interval->pid);
    return json;
}

static void append_modules(GString *text, const struct stack *stack)
{
    if (stack->caller)
        append_modules(text, stack->caller);
    const struct function *function = stack->frame->function;
    if (function->kind != FUNCTION_ZONE) {
        folded_append_name(text, function->module ? function->module->name : "");
        g_string_append_c(text, ';');
    }
}

void batch_add_stack(struct batch *batch, const struct interval *interval, uint64_t id,
                     const struct stack *stack)
{
    if (g_hash_table_size(batch->known_stacks) == MAX_KNOWN_STACKS)
        batch_forget_stacks(batch);
    if (!g_hash_table_add(batch->known_stacks,
                          GSIZE_TO_POINTER(id + interval->end_unix_ns / NS_PER_S / S_PER_DAY)))
        return;
    struct json *json = row_begin(batch, TABLE_STACKS, interval->end_unix_ns, id);
    g_autoptr(GString) text = g_string_new(NULL);
    folded_append(text, stack);
    json_put_string(json, "functions", text->str);
    append_modules(g_string_truncate(text, 0), stack);
    json_put_string(json, "modules", g_string_truncate(text, MAX(text->len, 1) - 1)->str);
    row_end(json);
}

void batch_forget_stacks(struct batch *batch)
{
    g_hash_table_remove_all(batch->known_stacks);
}

static gboolean add_label_to_id(void *key, void *value, void *id)
{
    *(uint64_t *)id = text_id(text_id(*(uint64_t *)id, key), value);
    return false;
}

uint64_t interval_id(const struct interval *interval)
{
    g_autofree char *times =
        g_strdup_printf("%" PRIu64 " %" PRIu64, interval->start_unix_ns, interval->end_unix_ns);
    uint64_t id = text_id(interval->process_id, times);
    g_tree_foreach(interval->labels, add_label_to_id, &id);
    return id;
}

static void add_zone(struct batch *batch, const struct interval *interval, uint64_t id,
                     const char *name, const struct zone_sum *zone)
{
    struct json *json = row_of_interval(batch, TABLE_ZONES, interval, text_id(id, name));
    json_put_string(json, "zone", name);
    json_put_uint(json, "zone_id", text_id(0, name));
    json_put_uint(json, "calls", zone->calls);
    json_put_uint(json, "total_ns", zone->total_ns);
    json_put_uint(json, "max_ns", zone->max_ns);
    for (int has_calls = 0; has_calls < 2; has_calls++) {
        json_put_array(json, has_calls ? "bucket_calls" : "buckets");
        for (size_t i = 0; zone->durations && i < FINE_BUCKETS; i++) {
            if (zone->durations->fine[i] > 0)
                json_uint(json, has_calls ? zone->durations->fine[i] : i);
        }
        json_end_array(json);
    }
    row_end(json);
}

static void add_instances(struct batch *batch, const struct interval *interval, uint64_t id,
                          const char *name, const struct slow_instance *slowest)
{
    for (int i = 0; i < KEPT_SLOWEST && slowest[i].duration_ns > 0; i++) {
        struct json *json =
            row_of_interval(batch, TABLE_INSTANCES, interval, text_id(id + i, name));
        json_put_string(json, "zone", name);
        json_put_uint(json, "start_unix_ns", slowest[i].start_unix_ns);
        json_put_uint(json, "duration_ns", slowest[i].duration_ns);
        json_put_uint(json, "context", slowest[i].context);
        json_put_string(json, "thread", slowest[i].thread);
        row_end(json);
    }
}

static int compare_slowest(const void *left, const void *right, void *zones)
{
    uint64_t a_ns =
        ((const struct zone_sum *)g_hash_table_lookup(zones, *(char *const *)left))->max_ns;
    uint64_t b_ns =
        ((const struct zone_sum *)g_hash_table_lookup(zones, *(char *const *)right))->max_ns;
    return (a_ns < b_ns) - (a_ns > b_ns) ?: strcmp(*(char *const *)left, *(char *const *)right);
}

static void add_zones(struct batch *batch, const struct interval *interval, uint64_t id)
{
    g_autoptr(GPtrArray) recorded = g_ptr_array_new();
    TABLE_EACH(entry, interval->zones) {
        const struct zone_sum *zone = entry.value;
        if (zone->calls > 0 || zone->durations)
            add_zone(batch, interval, id, entry.key, zone);
        if (zone->durations)
            g_ptr_array_add(recorded, entry.key);
    }
    g_ptr_array_sort_with_data(recorded, compare_slowest, interval->zones);
    for (guint i = 0; i < MIN(recorded->len, ZONES_WITH_INSTANCES); i++) {
        const struct zone_sum *zone = g_hash_table_lookup(interval->zones, recorded->pdata[i]);
        add_instances(batch, interval, id, recorded->pdata[i], zone->durations->slowest);
    }
}

/* Returns their sum. */
static uint64_t put_stack_figures(struct json *json, const char *key, GHashTable *stacks,
                                  size_t offset)
{
    uint64_t sum = 0;
    json_put_array(json, key);
    TABLE_EACH(entry, stacks) {
        json_uint(json, G_STRUCT_MEMBER(uint64_t, entry.value, offset));
        sum += G_STRUCT_MEMBER(uint64_t, entry.value, offset);
    }
    json_end_array(json);
    return sum;
}

void batch_add_interval(struct batch *batch, const struct interval *interval)
{
    uint64_t id = interval_id(interval);
    add_zones(batch, interval, id);
    struct json *json = row_of_interval(batch, TABLE_INTERVALS, interval, id);
    json_put_uint(json, "process", interval->process_id);
    json_put_uint(json, "length_ns",
                  interval->end_unix_ns - MIN(interval->start_unix_ns, interval->end_unix_ns));
    json_put_uint(json, "rate_hz", interval->rate_hz);
    json_put_uint(json, "cpu_ns", interval->cpu_ns);
    put_stack_figures(json, "stacks", interval->stacks, offsetof(struct stack_sum, id));
    json_put_uint(json, "samples",
                  put_stack_figures(json, "stack_samples", interval->stacks,
                                    offsetof(struct stack_sum, samples)));
    json_put_uint(json, "sampled_ns",
                  put_stack_figures(json, "stack_ns", interval->stacks,
                                    offsetof(struct stack_sum, weight_ns)));
    for (int has_records = 0; has_records < 2; has_records++) {
        json_put_array(json, has_records ? "loss_records" : "loss_causes");
        for (enum loss_cause cause = 0; cause < LOSS_CAUSE_COUNT; cause++) {
            if (interval->loss[cause] > 0 && has_records)
                json_uint(json, interval->loss[cause]);
            else if (interval->loss[cause] > 0)
                json_string(json, loss_cause_name(cause));
        }
        json_end_array(json);
    }
    row_end(json);
}

void batch_add_incident(struct batch *batch, const struct incident *incident)
{
    struct json *json = row_begin(batch, TABLE_INCIDENTS, incident->unix_ns, incident->id);
    put_filing(json, incident->unix_ns, incident->labels, incident->pid);
    json_put_string(json, "kind", incident->kind);
    json_put_string(json, "text", incident->text);
    json_put_string(json, "path", incident->path);
    row_end(json);
}

size_t batch_size_bytes(struct batch *batch)
{
    size_t size_bytes = 0;
    for (enum fleet_table table = 0; table < TABLE_COUNT; table++)
        size_bytes += ftell(batch->tables[table].stream);
    return size_bytes;
}

GVariant *batch_peek(struct batch *batch)
{
    GVariantBuilder builder = G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE(ROWS_TYPE));
    for (enum fleet_table table = 0; table < TABLE_COUNT; table++) {
        struct rows *rows = &batch->tables[table];
        fflush(rows->stream);
        if (rows->size_bytes > 0)
            g_variant_builder_add(
                &builder, "{s@s}", fleet_table_name(table),
                g_variant_new_take_string(g_strndup(rows->text, rows->size_bytes)));
    }
    return g_variant_ref_sink(g_variant_builder_end(&builder));
}

void batch_clear(struct batch *batch)
{
    for (enum fleet_table table = 0; table < TABLE_COUNT; table++) {
        struct rows *rows = &batch->tables[table];
        fclose(rows->stream);
        free(rows->text);
        rows_open(rows);
    }
}

GVariant *batch_take(struct batch *batch)
{
    GVariant *rows = batch_peek(batch);
    batch_clear(batch);
    return rows;
}

void batch_add_rows(struct batch *batch, GVariant *rows)
{
    for (enum fleet_table table = 0; table < TABLE_COUNT; table++) {
        const char *text;
        if (g_variant_lookup(rows, fleet_table_name(table), "&s", &text))
            fputs(text, batch->tables[table].stream);
    }
}

bool rows_are_intact(GVariant *rows)
{
    size_t known = 0;
    for (enum fleet_table table = 0; table < TABLE_COUNT; table++)
        known += g_variant_lookup(rows, fleet_table_name(table), "&s", NULL);
    return known > 0 && known == g_variant_n_children(rows) && g_variant_is_normal_form(rows);
}

/* The row of an interval and that of an incident are alike up to the end of their labels. Quotes
 * within texts are escaped, so none can pass for a key. */
bool rows_send_gaps(struct clickhouse *server, GVariant *rows, GError **error)
{
    const char *text = "";
    g_variant_lookup(rows, fleet_table_name(TABLE_INTERVALS), "&s", &text);
    g_autoptr(GString) gaps = g_string_new(NULL);
    for (const char *row, *labels_end;
         (row = strstr(text, "{\"date\":")) && (labels_end = strstr(row, "],\"process\":"));
         text = labels_end) {
        g_string_append_len(gaps, row, labels_end - row);
        g_string_append(gaps, "],\"kind\":\"gap\",\"path\":\"\",\"text\":\"the server refused the "
                              "interval before this, and the agent set it aside\"}\n");
    }
    return gaps->len == 0 ||
           clickhouse_insert(server, fleet_table_name(TABLE_INCIDENTS), gaps->str, error);
}

bool rows_send(struct clickhouse *server, GVariant *rows, GError **error)
{
    for (enum fleet_table table = 0; table < TABLE_COUNT; table++) {
        const char *text;
        if (g_variant_lookup(rows, fleet_table_name(table), "&s", &text) &&
            !clickhouse_insert(server, fleet_table_name(table), text, error))
            return false;
    }
    return true;
}

/* A series is a figure whose name is a letter for its family, and then its own labels. */
#include "tool/fleet/agent/metrics.h"

#include "tool/analysis/loss_text.h"
#include "tool/export/convert.h"
#include "tool/util/each.h"

#include <inttypes.h>

enum {
    MAX_GROUPS = 200,
    MAX_NAMES = 100, /* of zones in a group, and of gauges */
    MAX_NAME_BYTES = 200,
    IDLE_GROUP_S = 3600,
};

#define OTHER "(other)"
#define SEEN "!seen"
#define NAMES "!names"

static const struct family {
    char letter;
    bool is_ns;
    const char *name;
    const char *help;
} FAMILIES[] = {
    {'c', false, "tacho_zone_calls_total", "Calls of a zone or total that have ended."},
    {'t', true, "tacho_zone_seconds_total", "The time that those calls took."},
    {'u', true, "tacho_cpu_seconds_total", "CPU time, by the kernel's count."},
    {'l', false, "tacho_lost_records_total", "Records that could not be recorded or read."},
    {'x', false, "tacho_crashes_total", "Processes that crashed or were killed."},
    {'s', false, "tacho_snapshots_total", "Snapshots that processes wrote."},
};

#define HISTOGRAM "tacho_zone_duration_seconds"

struct metrics {
    GHashTable *groups; /* figures, by the text of their labels */
};

struct metrics *metrics_new(GVariant *saved)
{
    struct metrics *metrics = g_new(struct metrics, 1);
    metrics->groups = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
                                            (GDestroyNotify)g_hash_table_destroy);
    for (size_t i = 0; saved && i < g_variant_n_children(saved); i++) {
        char *labels;
        g_autoptr(GVariant) figures = NULL;
        g_variant_get_child(saved, i, "{s@" FIGURES_TYPE "}", &labels, &figures);
        g_hash_table_insert(metrics->groups, labels, figures_restore(figures));
    }
    return metrics;
}

void metrics_free(struct metrics *metrics)
{
    g_hash_table_destroy(metrics->groups);
    g_free(metrics);
}

static uint64_t now_unix_s(void)
{
    return g_get_real_time() / G_USEC_PER_SEC;
}

GVariant *metrics_save(struct metrics *metrics)
{
    GVariantBuilder builder = G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE(METRICS_TYPE));
    TABLE_EACH(entry, metrics->groups) {
        if (figures_get(entry.value, SEEN) + IDLE_GROUP_S < now_unix_s())
            g_hash_table_iter_remove(&entry.iterator);
        else
            g_variant_builder_add(&builder, "{s@" FIGURES_TYPE "}", entry.key,
                                  figures_save(entry.value));
    }
    return g_variant_builder_end(&builder);
}

static gboolean append_label(void *key, void *value, void *state)
{
    GString *text = state;
    g_string_append_printf(text, ",%s=\"", (const char *)key);
    for (const char *at = value; *at; at++) {
        if (strchr("\"\\\n", *at))
            g_string_append_c(text, '\\');
        g_string_append_c(text, *at == '\n' ? 'n' : *at);
    }
    g_string_append_c(text, '"');
    return false;
}

/* ',key="value"'. Free it. */
static char *label_new(const char *key, const char *value)
{
    GString *text = g_string_new(NULL);
    append_label((char *)key, (char *)(strlen(value) > MAX_NAME_BYTES ? OTHER : value), text);
    return g_string_free(text, false);
}

static char *group_name_new(const struct metrics *metrics, GTree *labels)
{
    g_autoptr(GString) text = g_string_new(NULL);
    g_tree_foreach(labels, append_label, text);
    bool has_room = g_hash_table_size(metrics->groups) < MAX_GROUPS ||
                    g_hash_table_contains(metrics->groups, text->str + 1);
    return g_strdup(has_room ? text->str + 1 : "service=\"" OTHER "\"");
}

static void add(GHashTable *group, char letter, const char *label, uint64_t amount)
{
    g_autofree char *name = g_strdup_printf("%c%s", letter, label);
    figures_add(group, name, amount);
}

static GHashTable *group_of(struct metrics *metrics, GTree *labels)
{
    g_autofree char *name = group_name_new(metrics, labels);
    GHashTable *group = g_hash_table_lookup(metrics->groups, name);
    if (!group) {
        g_hash_table_insert(metrics->groups, g_steal_pointer(&name), group = figures_new());
        /* A counter that first appears at 1 shows no increase. */
        add(group, 'x', "", 0);
        add(group, 's', "", 0);
    }
    figures_set(group, SEEN, now_unix_s());
    return group;
}

static char *zone_label_new(GHashTable *group, const char *zone)
{
    g_autofree char *label = label_new("zone", zone);
    g_autofree char *calls = g_strconcat("c", label, NULL);
    if (g_hash_table_contains(group, calls))
        return g_steal_pointer(&label);
    if (figures_get(group, NAMES) == MAX_NAMES)
        return label_new("zone", OTHER);
    figures_add(group, NAMES, 1);
    return g_steal_pointer(&label);
}

static void add_zone(GHashTable *group, const char *name, const struct zone_sum *zone)
{
    g_autofree char *label = zone_label_new(group, name);
    add(group, 'c', label, zone->calls);
    add(group, 't', label, zone->total_ns);
    if (!zone->durations)
        return;
    add(group, 'h', label, zone->durations->sum_ns);
    for (int i = 0; i < COARSE_BUCKETS; i++) {
        if (zone->durations->coarse[i] > 0)
            add(group, (char)('A' + i), label, zone->durations->coarse[i]);
    }
}

void metrics_add_interval(struct metrics *metrics, const struct interval *interval)
{
    GHashTable *group = group_of(metrics, interval->labels);
    add(group, 'u', "", interval->cpu_ns);
    for (enum loss_cause cause = 0; cause < LOSS_CAUSE_COUNT; cause++) {
        g_autofree char *label = label_new("cause", loss_cause_name(cause));
        if (interval->loss[cause] > 0 || cause == LOSS_READER_BEHIND)
            add(group, 'l', label, interval->loss[cause]);
    }
    TABLE_EACH(entry, interval->zones)
        add_zone(group, entry.key, entry.value);
}

void metrics_add_incident(struct metrics *metrics, GTree *labels, bool is_crash)
{
    add(group_of(metrics, labels), is_crash ? 'x' : 's', "", 1);
}

static void print_head(GString *text, const char *name, const char *help)
{
    const char *type = g_str_has_suffix(name, "_total") ? "counter" : "gauge";
    g_string_append_printf(text, "# HELP %s %s\n# TYPE %s %s\n", name, help, name,
                           g_str_equal(name, HISTOGRAM) ? "histogram" : type);
}

void metric_print(GString *text, const char *name, const char *help, uint64_t value)
{
    print_head(text, name, help);
    g_string_append_printf(text, "%s %" PRIu64 "\n", name, value);
}

static void print_value(GString *text, uint64_t value, bool is_ns)
{
    if (is_ns)
        g_string_append_printf(text, " %" PRIu64 ".%09" PRIu64 "\n", value / 1000000000,
                               value % 1000000000);
    else
        g_string_append_printf(text, " %" PRIu64 "\n", value);
}

static void print_histogram(GString *text, const char *labels, GHashTable *group, const char *sum)
{
    g_autofree char *bucket = g_strdup(sum);
    uint64_t count = 0;
    for (int i = 0; i < COARSE_BUCKETS; i++) {
        bucket[0] = (char)('A' + i);
        count += figures_get(group, bucket);
        g_autofree char *bound = i < COARSE_BUCKETS - 1
                                     ? g_strdup_printf("%g", (double)COARSE_BOUNDS_NS[i] / 1e9)
                                     : g_strdup("+Inf");
        g_string_append_printf(text, HISTOGRAM "_bucket{%s%s,le=\"%s\"}", labels, sum + 1, bound);
        print_value(text, count, false);
    }
    g_string_append_printf(text, HISTOGRAM "_sum{%s%s}", labels, sum + 1);
    print_value(text, figures_get(group, sum), true);
    g_string_append_printf(text, HISTOGRAM "_count{%s%s}", labels, sum + 1);
    print_value(text, count, false);
}

static void print_family(const struct metrics *metrics, const struct family *family, GString *text)
{
    print_head(text, family->name, family->help);
    TABLE_EACH(group, metrics->groups) {
        TABLE_EACH(series, group.value) {
            const char *name = series.key;
            if (*name == family->letter && *name == 'h') {
                print_histogram(text, group.key, group.value, name);
            } else if (*name == family->letter) {
                g_string_append_printf(text, "%s{%s%s}", family->name, (const char *)group.key,
                                       name + 1);
                print_value(text, GPOINTER_TO_SIZE(series.value), family->is_ns);
            }
        }
    }
}

static GHashTable *sums_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
}

static void sums_add(GHashTable *sums, const char *labels, double level)
{
    double *sum = g_hash_table_lookup(sums, labels);
    if (!sum)
        g_hash_table_insert(sums, g_strdup(labels), sum = g_new0(double, 1));
    *sum += level;
}

static void sums_print(GString *text, GHashTable *sums, const char *name, const char *help)
{
    print_head(text, name, help);
    TABLE_EACH(entry, sums) {
        g_autofree char *level =
            value_text_new(&(struct value){TACHO_VALUE_DOUBLE, .real = *(double *)entry.value});
        g_string_append_printf(text, "%s{%s} %s\n", name, (const char *)entry.key, level);
    }
}

static void add_gauges(GHashTable *gauges, GHashTable *counts, const char *group,
                       GHashTable *levels)
{
    TABLE_EACH(entry, levels) {
        g_autofree char *label = label_new("name", entry.key);
        g_autofree char *labels = g_strconcat(group, label, NULL);
        bool is_new = !g_hash_table_contains(gauges, labels);
        if (is_new && figures_get(counts, group) == MAX_NAMES)
            continue;
        figures_add(counts, group, is_new);
        sums_add(gauges, labels, *(double *)entry.value);
    }
}

void metrics_print(const struct metrics *metrics, const GPtrArray *live, GString *text)
{
    for (size_t i = 0; i < G_N_ELEMENTS(FAMILIES); i++)
        print_family(metrics, &FAMILIES[i], text);
    print_family(
        metrics,
        &(struct family){'h', true, HISTOGRAM,
                         "The calls that were recorded, or all if the zone has histogram=on."},
        text);

    g_autoptr(GHashTable) processes = sums_new();
    g_autoptr(GHashTable) resident = sums_new();
    g_autoptr(GHashTable) gauges = sums_new();
    g_autoptr(GHashTable) counts = figures_new();
    for (guint i = 0; i < live->len; i++) {
        const struct levels *levels = live->pdata[i];
        g_autofree char *group = group_name_new(metrics, levels->labels);
        sums_add(processes, group, 1);
        if (levels->resident_bytes > 0)
            sums_add(resident, group, levels->resident_bytes);
        add_gauges(gauges, counts, group, levels->by_name);
    }
    sums_print(text, processes, "tacho_processes", "Processes that are being followed.");
    sums_print(text, resident, "tacho_resident_bytes", "Their resident memory.");
    sums_print(text, gauges, "tacho_level",
               "The sum of their latest values of a gauge or counter.");
}

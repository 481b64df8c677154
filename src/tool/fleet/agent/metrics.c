/* A series is a figure whose name is a letter for its family, and then its own labels. These names
 * are stored, and hold users' text as it came: it is made safe as it is printed. */
#include "tool/fleet/agent/metrics.h"

#include "tool/analysis/loss_text.h"
#include "tool/export/convert.h"
#include "tool/util/each.h"
#include "tool/util/text.h"

#include <inttypes.h>

enum {
    MAX_GROUPS = 200,
    MAX_NAMES = 100, /* of zones in a group, and of gauges */
    MAX_NAME_BYTES = 200,
    MAX_OTHERS = 20000, /* that are told apart, to be counted */
    IDLE_GROUP_S = 3600,
};

#define OTHER "(other)"
#define OTHER_GROUP "service=\"" OTHER "\""
#define SEEN "!seen"
#define NAMES "!names"
#define OTHER_ZONES "z"
#define OTHER_LEVELS "v"
#define OTHER_GROUPS "g"
#define NAMED_LEVEL "!level " /* then the name of a level that has a series of its own */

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
    {COUNT_CRASH, false, "tacho_crashes_total", "Processes that crashed or were killed."},
    {COUNT_SNAPSHOT, false, "tacho_snapshots_total", "Snapshots that processes wrote."},
    {COUNT_MISSED_EXIT, false, "tacho_missed_exits_total",
     "Processes whose last records are missing, since they ended while no agent ran."},
    {'z', false, "tacho_other_zones", "Names that have been summed as zone=(other)."},
    {'v', false, "tacho_other_levels", "Names that are summed as name=(other) now."},
    {'g', false, "tacho_other_label_sets",
     "Sets of labels that have been summed as service=(other)."},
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

static void append_quoted(GString *text, const char *value)
{
    g_string_append_c(text, '"');
    for (const char *at = value; *at; at++) {
        if (strchr("\"\\\n", *at))
            g_string_append_c(text, '\\');
        g_string_append_c(text, *at == '\n' ? 'n' : *at);
    }
    g_string_append_c(text, '"');
}

static gboolean append_label(void *key, void *value, void *text)
{
    g_string_append_printf(text, ",%s=", (const char *)key);
    append_quoted(text, value);
    return false;
}

/* ',key="value"'. Free it. */
static char *label_new(const char *key, const char *value)
{
    GString *text = g_string_new(NULL);
    append_label((char *)key, (char *)value, text);
    return g_string_free(text, false);
}

/* A group's labels and a series' own, as they are printed. Prometheus has no escape for controls,
 * so they are spelled out within the values, in a way that keeps different series apart. */
static char *labels_shown_new(const char *group, const char *own)
{
    g_autofree char *stored = g_strconcat(group, own, NULL);
    g_autoptr(GString) value = g_string_new(NULL);
    g_autoptr(GString) safe = g_string_new(NULL);
    GString *shown = g_string_new(NULL);
    for (const char *at = stored, *quote; (quote = strchr(at, '"')); at += *at != '\0') {
        g_string_append_len(shown, at, quote - at);
        g_string_truncate(value, 0);
        for (at = quote + 1; *at && *at != '"'; at++) {
            bool is_escaped = *at == '\\' && at[1];
            at += is_escaped;
            g_string_append_c(value, is_escaped && *at == 'n' ? '\n' : *at);
        }
        text_append_safe(g_string_truncate(safe, 0), value->str, TEXT_KEEP_LAYOUT | TEXT_DISTINCT);
        append_quoted(shown, safe->str);
    }
    return g_string_free(shown, false);
}

static bool may_have_series(const char *name)
{
    return strlen(name) <= MAX_NAME_BYTES && !g_str_equal(name, OTHER);
}

/* Adds 1 to the figure `count` the first time that it is told of `name`. */
static void other_note(GHashTable *group, const char *count, const char *name)
{
    g_autofree char *mark = g_strdup_printf("!%s%" PRIx64, count, text_id(0, name));
    if (figures_get(group, count) < MAX_OTHERS && figures_raise(group, mark, 1) > 0)
        figures_add(group, count, 1);
}

static void add(GHashTable *group, char letter, const char *label, uint64_t amount)
{
    g_autofree char *name = g_strdup_printf("%c%s", letter, label);
    figures_add(group, name, amount);
}

/* Sets *name, if that is not NULL, to the group's key. */
static GHashTable *group_of(struct metrics *metrics, GTree *labels, const char **name)
{
    g_autoptr(GString) text = g_string_new(NULL);
    g_tree_foreach(labels, append_label, text);
    const char *own = text->str + 1;
    bool has_room = g_hash_table_size(metrics->groups) < MAX_GROUPS ||
                    g_hash_table_contains(metrics->groups, own);
    void *key;
    void *group;
    if (!g_hash_table_lookup_extended(metrics->groups, has_room ? own : OTHER_GROUP, &key, &group))
        g_hash_table_insert(metrics->groups, key = g_strdup(has_room ? own : OTHER_GROUP),
                            group = figures_new());
    /* A counter that first appears at 1 shows no increase. */
    add(group, COUNT_CRASH, "", 0);
    add(group, COUNT_SNAPSHOT, "", 0);
    add(group, COUNT_MISSED_EXIT, "", 0);
    if (!has_room)
        other_note(group, OTHER_GROUPS, own);
    figures_set(group, SEEN, now_unix_s());
    if (name)
        *name = key;
    return group;
}

/* A zone never moves into or out of OTHER, so no counter falls. */
static char *zone_label_new(GHashTable *group, const char *zone)
{
    g_autofree char *label = label_new("zone", zone);
    g_autofree char *calls = g_strconcat("c", label, NULL);
    bool is_new = !g_hash_table_contains(group, calls);
    if (!may_have_series(zone) || (is_new && figures_get(group, NAMES) >= MAX_NAMES)) {
        other_note(group, OTHER_ZONES, zone);
        return label_new("zone", OTHER);
    }
    figures_add(group, NAMES, is_new);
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
    GHashTable *group = group_of(metrics, interval->labels, NULL);
    add(group, 'u', "", interval->cpu_ns);
    for (enum loss_cause cause = 0; cause < LOSS_CAUSE_COUNT; cause++) {
        g_autofree char *label = label_new("cause", loss_cause_name(cause));
        if (interval->loss[cause] > 0 || cause == LOSS_READER_BEHIND)
            add(group, 'l', label, interval->loss[cause]);
    }
    TABLE_EACH(entry, interval->zones)
        add_zone(group, entry.key, entry.value);
}

void metrics_add_incident(struct metrics *metrics, GTree *labels, enum incident_count count)
{
    add(group_of(metrics, labels, NULL), (char)count, "", 1);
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
        g_string_append_printf(text, HISTOGRAM "_bucket{%s,le=\"%s\"}", labels, bound);
        print_value(text, count, false);
    }
    g_string_append_printf(text, HISTOGRAM "_sum{%s}", labels);
    print_value(text, figures_get(group, sum), true);
    g_string_append_printf(text, HISTOGRAM "_count{%s}", labels);
    print_value(text, count, false);
}

static void print_family(const struct metrics *metrics, const struct family *family, GString *text)
{
    print_head(text, family->name, family->help);
    TABLE_EACH(group, metrics->groups) {
        TABLE_EACH(series, group.value) {
            const char *name = series.key;
            if (*name != family->letter)
                continue;
            g_autofree char *labels = labels_shown_new(group.key, name + 1);
            if (*name == 'h') {
                print_histogram(text, labels, group.value, name);
            } else {
                g_string_append_printf(text, "%s{%s}", family->name, labels);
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
        g_autofree char *labels = labels_shown_new(entry.key, "");
        g_string_append_printf(text, "%s{%s} %s\n", name, labels, level);
    }
}

/* Frees the series of levels that no process has any more, and returns how many are left. */
static size_t named_levels_prune(GHashTable *group, GHashTable *levels)
{
    size_t count = 0;
    TABLE_EACH(entry, group) {
        if (!g_str_has_prefix(entry.key, NAMED_LEVEL))
            continue;
        if (levels && g_hash_table_contains(levels, (char *)entry.key + strlen(NAMED_LEVEL)))
            count++;
        else
            g_hash_table_iter_remove(&entry.iterator);
    }
    return count;
}

/* A level keeps its series while any process has it, so a series is always the whole of one name,
 * and OTHER does not jump as names trade places. `levels` has sums by name, and may be NULL. */
static void levels_assign(GHashTable *series, const char *group_name, GHashTable *group,
                          GHashTable *levels)
{
    size_t named = named_levels_prune(group, levels);
    g_hash_table_remove(group, OTHER_LEVELS);
    g_autoptr(GList) names =
        levels ? g_list_sort(g_hash_table_get_keys(levels), (GCompareFunc)strcmp) : NULL;
    for (const GList *name = names; name; name = name->next) {
        g_autofree char *mark = g_strconcat(NAMED_LEVEL, name->data, NULL);
        if (named < MAX_NAMES && may_have_series(name->data))
            named += figures_raise(group, mark, 1);
        bool is_named = figures_get(group, mark) > 0;
        if (!is_named)
            figures_add(group, OTHER_LEVELS, 1);
        g_autofree char *label = label_new("name", is_named ? name->data : OTHER);
        g_autofree char *labels = g_strconcat(group_name, label, NULL);
        sums_add(series, labels, *(double *)g_hash_table_lookup(levels, name->data));
    }
}

static void levels_print(struct metrics *metrics, const GPtrArray *live, GString *text)
{
    g_autoptr(GHashTable) processes = sums_new();
    g_autoptr(GHashTable) resident = sums_new();
    g_autoptr(GHashTable) by_group =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_hash_table_destroy);
    for (guint i = 0; i < live->len; i++) {
        const struct levels *levels = live->pdata[i];
        const char *name;
        GHashTable *group = group_of(metrics, levels->labels, &name);
        sums_add(processes, name, 1);
        if (levels->resident_bytes > 0)
            sums_add(resident, name, levels->resident_bytes);
        if (!g_hash_table_contains(by_group, group))
            g_hash_table_insert(by_group, group, sums_new());
        TABLE_EACH(entry, levels->by_name)
            sums_add(g_hash_table_lookup(by_group, group), entry.key, *(double *)entry.value);
    }
    g_autoptr(GHashTable) series = sums_new();
    TABLE_EACH(group, metrics->groups)
        levels_assign(series, group.key, group.value, g_hash_table_lookup(by_group, group.value));
    sums_print(text, processes, "tacho_processes", "Processes that are being followed.");
    sums_print(text, resident, "tacho_resident_bytes", "Their resident memory.");
    sums_print(text, series, "tacho_level",
               "The sum of their latest values of a gauge or counter.");
}

void metrics_print(struct metrics *metrics, const GPtrArray *live, GString *text)
{
    levels_print(metrics, live, text); /* first, since it counts OTHER_LEVELS */
    for (size_t i = 0; i < G_N_ELEMENTS(FAMILIES); i++)
        print_family(metrics, &FAMILIES[i], text);
    print_family(
        metrics,
        &(struct family){'h', true, HISTOGRAM,
                         "The calls that were recorded, or all if the zone has histogram=on."},
        text);
}

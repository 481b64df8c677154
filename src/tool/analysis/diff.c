#include "tool/analysis/diff.h"

#include "tool/analysis/call_tree.h"
#include "tool/util/text.h"

#include <math.h>

/* Noise exceeds this many standard errors once in 2,000 tries, and a profile has a few hundred
 * functions that matter. */
static const double STANDARD_ERRORS = 3.5;
static const double MIN_CPU_SHARE = 0.005;
static const double MIN_ZONE_CHANGE = 0.02;

enum {
    MIN_CALLS_FOR_SPREAD = 3
};

struct measure {
    double value;
    double variance; /* NAN if it is not known */
};

struct function_sides {
    const struct function *function;
    uint64_t self_ns[2];
    uint64_t total_ns[2];
    uint32_t counted_to[2]; /* the nodes before this are inside a call that has been counted */
    bool is_link;
};

char *diff_basis_name(const struct diff_question *question)
{
    static const char *const NAMES[] = {"run", "second", "second of CPU time", "call of "};
    return g_strconcat(NAMES[question->basis],
                       question->basis == DIFF_PER_CALL ? question->zone : NULL, NULL);
}

static struct change change_of(const struct diff *diff, struct measure before, struct measure after,
                               double least)
{
    struct change change = {before.value, after.value,
                            STANDARD_ERRORS * sqrt(before.variance + after.variance), false, false};
    double margin = isnan(change.margin) ? 0 : change.margin;
    double growth = after.value - before.value;
    change.is_real = fabs(growth) > MAX(margin, least);
    change.is_over_limit = change.is_real && diff->question.limit_percent >= 0 &&
                           growth > before.value * diff->question.limit_percent / 100;
    return change;
}

/* Samples come like a Poisson process at worst, and one more is allowed for so that 0 has an error.
 */
static struct measure sampled(const struct diff *diff, int side, uint64_t time_ns)
{
    const struct summary *summary = diff->sides[side];
    double weight_ns = summary->squared_weights / (double)MAX(summary->cpu->total, 1);
    double scale = diff->scales[side];
    return (struct measure){(double)time_ns * scale,
                            ((double)time_ns + weight_ns) * weight_ns * scale * scale};
}

static struct change sampled_change(const struct diff *diff, const uint64_t time_ns[2])
{
    double least_ns = MIN_CPU_SHARE * MAX(sampled(diff, 0, diff->sides[0]->cpu->total).value,
                                          sampled(diff, 1, diff->sides[1]->cpu->total).value);
    return change_of(diff, sampled(diff, 0, time_ns[0]), sampled(diff, 1, time_ns[1]), least_ns);
}

static void add_regression(struct diff *diff, const char *what, const char *name,
                           const struct change *change)
{
    if (change->is_over_limit)
        g_ptr_array_add(diff->regressions,
                        g_strdup_printf("%s%s went from %s to %s", what, name,
                                        text_duration((int64_t)change->before).text,
                                        text_duration((int64_t)change->after).text));
}

/* Names alone are matched, because the two programs may be called differently. */
static void add_functions(GHashTable *by_name, const struct call_tree *tree, int side)
{
    for (uint32_t i = 1; i < tree->node_count; i++) {
        const struct call_node *node = &tree->nodes[i];
        struct function_sides *sides = g_hash_table_lookup(by_name, node->function->name);
        if (!sides) {
            sides = g_memdup2(&(struct function_sides){.function = node->function, .is_link = true},
                              sizeof *sides);
            g_hash_table_insert(by_name, (char *)node->function->name, sides);
        }
        sides->self_ns[side] += node->self;
        if (i >= sides->counted_to[side]) {
            sides->total_ns[side] += node->total;
            sides->counted_to[side] = node->end;
        }
    }
    g_autoptr(GArray) ranked = functions_rank(tree, FUNCTIONS_BY_TOTAL);
    functions_drop_links(ranked, tree);
    for (guint i = 0; i < ranked->len; i++) {
        const char *name = g_array_index(ranked, struct function_weight, i).function->name;
        ((struct function_sides *)g_hash_table_lookup(by_name, name))->is_link = false;
    }
}

static double size_of(const struct change *change)
{
    return change->is_real ? fabs(change->after - change->before) : 0;
}

static int compare_sizes(double a, double b)
{
    return (a < b) - (a > b);
}

static int compare_functions(const void *left, const void *right)
{
    const struct function_change *a = left;
    const struct function_change *b = right;
    int by_time = compare_sizes(size_of(&a->self_ns), size_of(&b->self_ns))
                      ?: compare_sizes(size_of(&a->total_ns), size_of(&b->total_ns));
    return by_time ?: strcmp(a->function->name, b->function->name);
}

static void find_functions(struct diff *diff)
{
    g_autoptr(GHashTable) by_name = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    add_functions(by_name, diff->sides[0]->cpu_tree, 0);
    add_functions(by_name, diff->sides[1]->cpu_tree, 1);
    g_autoptr(GList) all = g_hash_table_get_values(by_name);
    for (const GList *link = all; link; link = link->next) {
        const struct function_sides *sides = link->data;
        struct function_change change = {sides->function, sampled_change(diff, sides->self_ns),
                                         sampled_change(diff, sides->total_ns)};
        /* Work that only moved, as by inlining or a new name, is no regression. */
        change.self_ns.is_over_limit &= sides->total_ns[0] > 0 && change.total_ns.is_over_limit;
        change.total_ns.is_over_limit &= sides->total_ns[0] > 0;
        if (change.self_ns.is_real || (change.total_ns.is_real && !sides->is_link))
            g_array_append_val(diff->functions, change);
    }
    g_array_sort(diff->functions, compare_functions);
    for (guint i = 0; i < diff->functions->len; i++) {
        const struct function_change *change =
            &g_array_index(diff->functions, struct function_change, i);
        add_regression(diff, "The function ", change->function->name, &change->total_ns);
    }
}

static double mean_square(const struct zone_stats *zone, double mean_ns)
{
    if (zone->recorded_ns.count >= zone->calls)
        return zone->recorded_squares / (double)zone->recorded_ns.count;
    if (zone->histogram_calls < zone->calls)
        return mean_ns * (double)zone->max_ns; /* the most that it can be */
    double squares = 0;
    for (guint i = 0; i < zone->buckets->len; i++) {
        const struct total_bucket *bucket = &g_array_index(zone->buckets, struct total_bucket, i);
        squares +=
            (double)bucket->calls * (double)bucket->duration_ns * (double)bucket->duration_ns;
    }
    return squares / (double)zone->histogram_calls;
}

static struct measure mean_of(const struct zone_stats *zone)
{
    if (!zone)
        return (struct measure){0, NAN};
    double calls = (double)zone->calls;
    double mean_ns = (double)zone->total_ns / calls;
    return (struct measure){mean_ns, calls < MIN_CALLS_FOR_SPREAD
                                         ? NAN
                                         : MAX(mean_square(zone, mean_ns) - mean_ns * mean_ns, 0) /
                                               (calls - 1)};
}

static void add_zone(struct diff *diff, const char *name, struct zone_stats *before,
                     struct zone_stats *after)
{
    struct measure calls[] = {{before ? (double)before->calls * diff->scales[0] : 0, 0},
                              {after ? (double)after->calls * diff->scales[1] : 0, 0}};
    struct zone_change change = {
        .name = name,
        .calls = change_of(diff, calls[0], calls[1], MIN_ZONE_CHANGE * calls[0].value),
        .mean_ns = change_of(diff, mean_of(before), mean_of(after),
                             MIN_ZONE_CHANGE * mean_of(before).value),
        .p99_ns = {before ? zone_stats_percentile(before, 99) : 0,
                   after ? zone_stats_percentile(after, 99) : 0},
    };
    change.calls.is_over_limit = false;
    change.mean_ns.is_real &= before && after;
    change.mean_ns.is_over_limit &= before && after;
    if (change.calls.is_real || change.mean_ns.is_real)
        g_array_append_val(diff->zones, change);
    add_regression(diff, "The mean of the zone ", change.name, &change.mean_ns);
}

static double total_growth(const struct zone_change *zone)
{
    return fabs(zone->calls.after * zone->mean_ns.after -
                zone->calls.before * zone->mean_ns.before);
}

static int compare_zones(const void *left, const void *right)
{
    return compare_sizes(total_growth(left), total_growth(right));
}

static GHashTable *zones_by_name(const struct summary *summary)
{
    GHashTable *by_name = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < summary->zones->len; i++) {
        struct zone_stats *zone = &g_array_index(summary->zones, struct zone_stats, i);
        if (zone->calls > 0)
            g_hash_table_insert(by_name, (char *)zone->name, zone);
    }
    return by_name;
}

static void find_zones(struct diff *diff)
{
    g_autoptr(GHashTable) before = zones_by_name(diff->sides[0]);
    g_autoptr(GHashTable) after = zones_by_name(diff->sides[1]);
    for (int side = 0; side < 2; side++) {
        for (guint i = 0; i < diff->sides[side]->zones->len; i++) {
            struct zone_stats *zone =
                &g_array_index(diff->sides[side]->zones, struct zone_stats, i);
            if (zone->calls > 0 && side == 0)
                add_zone(diff, zone->name, zone, g_hash_table_lookup(after, zone->name));
            else if (zone->calls > 0 && !g_hash_table_contains(before, zone->name))
                add_zone(diff, zone->name, NULL, zone);
        }
    }
    g_array_sort(diff->zones, compare_zones);
}

static double seconds_of(const struct summary *summary)
{
    const struct filter *filter = &summary->scope.filter;
    return (double)(MIN(filter->to_ns, summary->recording->duration_ns) - MAX(filter->from_ns, 0)) /
           1e9;
}

static double divisor_of(const struct summary *summary, const struct diff_question *question)
{
    if (question->basis != DIFF_PER_CALL)
        return (double[]){1, seconds_of(summary),
                          (double)summary->cpu->total / 1e9}[question->basis];
    double calls = 0;
    for (guint i = 0; i < summary->zones->len; i++) {
        const struct zone_stats *zone = &g_array_index(summary->zones, struct zone_stats, i);
        if (g_str_equal(zone->name, question->zone))
            return (double)zone->calls;
        if (g_ascii_strcasecmp(zone->name, question->zone) == 0)
            calls += (double)zone->calls;
    }
    return calls;
}

static void find_caveats(struct diff *diff)
{
    double ratio = seconds_of(diff->sides[0]) / seconds_of(diff->sides[1]);
    bool were_running = true;
    for (int side = 0; side < 2; side++) {
        const GPtrArray *processes = diff->sides[side]->processes;
        were_running &=
            processes->len > 0 && ((struct process *)processes->pdata[0])->fate == FATE_RUNNING;
    }
    if (diff->question.basis == DIFF_PER_RUN && were_running && (ratio < 0.9 || ratio > 1.1))
        caveats_add(diff->caveats, "unequal_lengths",
                    "The recordings are of running programs and differ in length. Use --per "
                    "second, or --per ZONE.");
    for (guint i = 0; i < diff->functions->len; i++) {
        if (!g_array_index(diff->functions, struct function_change, i).function->is_named) {
            caveats_add(
                diff->caveats, "unnamed_functions",
                "Functions without symbols are matched by address, which differs between builds.");
            break;
        }
    }
}

struct diff *diff_new(const struct summary *before, const struct summary *after,
                      const struct diff_question *question, GError **error)
{
    double divisors[] = {divisor_of(before, question), divisor_of(after, question)};
    if (divisors[0] <= 0 || divisors[1] <= 0) {
        g_autofree char *basis = diff_basis_name(question);
        fail(error,
             "the %s side has no %s to divide by; --per takes run, second, cpu or a zone of both",
             divisors[0] <= 0 ? "first" : "second", basis);
        return NULL;
    }
    struct diff *diff = g_new(struct diff, 1);
    *diff = (struct diff){
        .sides = {before, after},
        .question = *question,
        .scales = {1 / divisors[0], 1 / divisors[1]},
        .functions = g_array_new(false, false, sizeof(struct function_change)),
        .zones = g_array_new(false, false, sizeof(struct zone_change)),
        .regressions = g_ptr_array_new_with_free_func(g_free),
        .caveats = caveats_new(),
    };
    if ((before->samples > 0) == (after->samples > 0)) {
        diff->cpu_ns = sampled_change(diff, (uint64_t[]){before->cpu->total, after->cpu->total});
        add_regression(diff, "CPU time", "", &diff->cpu_ns);
        find_functions(diff);
    } else {
        caveats_add(diff->caveats, "one_unsampled",
                    "Only one side has CPU samples, so functions were not compared.");
    }
    find_zones(diff);
    find_caveats(diff);
    return diff;
}

void diff_free(struct diff *diff)
{
    g_array_unref(diff->functions);
    g_array_unref(diff->zones);
    g_ptr_array_unref(diff->regressions);
    g_array_unref(diff->caveats);
    g_free(diff);
}

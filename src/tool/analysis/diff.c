#include "tool/analysis/diff.h"

#include "tool/analysis/diff_obstacles.h"
#include "tool/util/each.h"
#include "tool/util/text.h"

#include <math.h>

/* A change that is smaller than these is not listed, and fails no limit. */
static const double MIN_SHARE = 0.005; /* of the total, for a function or a place */
static const double MIN_ZONE_CHANGE = 0.02;
static const double MIN_CPU_NS = 10e6;
static const double MIN_WALL_NS = 50e6;
static const double MIN_HEAP_BYTES = 1 << 20;
static const double MIN_PEAK_BYTES = 4 << 20;

static const double MIN_FAILING_ZONE_NS = 5e6; /* over all its calls */
static const double HEAP_SAMPLE_BYTES = 128 << 10;
/* One recording a side does not show how runs differ, so exact figures are given this margin. */
static const double ASSUMED_SPREAD = 0.05;
static const double BUSY_CONTENTION = 0.25;
/* These are fitted to runs of scripts/diff-trials. */
static const double CONTENDED_SPREAD = 0.14;
static const double COLD_CACHE_SPREAD = 0.15;
static const double MAX_COLD_CACHE_SPREAD = 0.25;
static const double WARM_BYTES = 4 << 20; /* a program this small suffers none of that */
static const double COLD_BYTES = 16 << 20;

/* How one figure is judged. */
struct yardstick {
    double least;
    double allowance; /* is added to the margin */
    double load;      /* growth that a busy machine explains, besides the figure's own delays */
    double missed;    /* the same, but work that the first side missed, so part of the base too */
    /* Shares that stand in for how runs differ, if there are too few recordings to show it. */
    double spread; /* the least margin */
    double added_spread;
    bool is_informative; /* it fails no limit */
};

static double mean_of(const struct diff *diff, int side, enum side_figure figure)
{
    return diff_side_mean(diff->inputs[side], figure);
}

static double larger_mean(const struct diff *diff, enum side_figure figure)
{
    return MAX(mean_of(diff, 0, figure), mean_of(diff, 1, figure));
}

/* An amount of one whole run, divided by the basis. */
static double per_basis(const struct diff *diff, double amount)
{
    return amount / larger_mean(diff, SIDE_DIVISOR);
}

static bool passes_limit(const struct diff *diff, double growth, double base)
{
    return diff->question.limit_percent >= 0 && growth > base * diff->question.limit_percent / 100;
}

static struct change change_of(const struct diff *diff, const struct series sides[2],
                               struct yardstick yardstick)
{
    struct measure before = series_mean(&sides[0]);
    struct measure after = series_mean(&sides[1]);
    double base = before.value - before.delay_least;
    struct change change = {before.value, after.value,
                            .margin = series_margin(sides) + yardstick.allowance};
    if (yardstick.spread > 0 && !series_have_spread(sides))
        change.margin = MAX(change.margin, yardstick.spread * base) + yardstick.added_spread * base;
    double noise = fmax(change.margin, yardstick.least);

    double growth = after.value - before.value;
    double load = growth > 0 ? MAX(after.delay_most - before.delay_least, 0) + yardstick.load +
                                   yardstick.missed
                             : MAX(before.delay_most - after.delay_least, 0);
    double own = fabs(growth) - load;
    change.is_void = diff->has_new_failure && growth < -noise;
    change.is_real = fabs(growth) > noise && !change.is_void;
    change.may_be_load = change.is_real && own <= noise;
    change.is_over_limit = change.is_real && !change.may_be_load && growth > 0 &&
                           !yardstick.is_informative &&
                           passes_limit(diff, own, base + yardstick.missed);
    return change;
}

static void figure_series(const struct diff *diff, enum side_figure figure, struct series sides[2])
{
    for (int side = 0; side < 2; side++)
        sides[side] = diff->inputs[side]->figures[figure];
}

/* A recording that lacks the row had none of that amount. */
static void amount_series(const struct diff *diff, const struct side_row *const rows[2], int column,
                          struct series sides[2])
{
    for (int side = 0; side < 2; side++) {
        sides[side] = rows[side]->of[column];
        sides[side].count = diff->inputs[side]->names->len;
    }
}

/* One more sample is allowed for, so that 0 has an error too. */
static void series_allow_sample(struct series *series, double weight)
{
    series->sum.variance += series->count * weight * weight;
}

/* By how much waiting for a CPU drew out a side's work. */
static double stretch_of(const struct diff *diff, int side)
{
    return 1 + mean_of(diff, side, SIDE_RUNNABLE_NS) / MAX(mean_of(diff, side, SIDE_CPU_NS), 1);
}

/* The same through other programs alone, on the side that they held up more. */
static double larger_stretch(const struct diff *diff)
{
    double stretches[2];
    for (int side = 0; side < 2; side++)
        stretches[side] =
            1 + mean_of(diff, side, SIDE_DENIED_NS) / MAX(mean_of(diff, side, SIDE_CPU_NS), 1);
    return MAX(stretches[0], stretches[1]);
}

/* Of the CPU time that a side could have had, the share that went to others. */
static double contention_of(const struct diff *diff)
{
    return 1 - 1 / larger_stretch(diff);
}

/* Equal runs differ more in CPU time on a busy machine, and more still if the program has much
 * memory for the others to push out of the caches. */
static struct yardstick cpu_yardstick(const struct diff *diff, bool is_exact)
{
    double peak_bytes = mean_of(diff, 0, SIDE_PEAK_BYTES) ?: COLD_BYTES;
    double exposure = CLAMP((peak_bytes - WARM_BYTES) / (COLD_BYTES - WARM_BYTES), 0, 1);
    return (struct yardstick){
        .spread = MAX(CONTENDED_SPREAD * contention_of(diff), is_exact ? ASSUMED_SPREAD : 0),
        .added_spread =
            MIN(COLD_CACHE_SPREAD * log(larger_stretch(diff)) * exposure, MAX_COLD_CACHE_SPREAD)};
}

/* How much longer the first side waited for a CPU. */
static double starved_ns(const struct diff *diff)
{
    return MAX(mean_of(diff, 0, SIDE_RUNNABLE_NS) - mean_of(diff, 1, SIDE_RUNNABLE_NS), 0);
}

/* Where the time is given and not the work, a side that was starved got less done. */
static double starved_part(const struct diff *diff, const struct series *before)
{
    enum diff_basis basis = diff->question.basis;
    if (basis != DIFF_PER_SECOND && !(basis == DIFF_PER_RUN && sides_are_open_ended(diff->inputs)))
        return 0;
    return series_mean(before).value * starved_ns(diff) / MAX(mean_of(diff, 0, SIDE_CPU_NS), 1);
}

/* Levels are not divided by the basis, but may grow with it. */
static double grown_part(const struct diff *diff, const struct series *before)
{
    double ratio = mean_of(diff, 1, SIDE_DIVISOR) / mean_of(diff, 0, SIDE_DIVISOR);
    return series_mean(before).value * MAX(ratio - 1, 0);
}

/* The yardsticks, each of which serves a total and its rows. */

static struct change cpu_change(const struct diff *diff, struct series sides[2], bool is_exact)
{
    double least_ns = MIN_SHARE * larger_mean(diff, is_exact ? SIDE_CPU_NS : SIDE_SAMPLED_NS);
    for (int side = 0; side < 2 && !is_exact; side++)
        series_allow_sample(&sides[side], mean_of(diff, side, SIDE_SAMPLE_WEIGHT_NS));
    struct yardstick yardstick = cpu_yardstick(diff, is_exact);
    yardstick.least = MAX(least_ns, per_basis(diff, MIN_CPU_NS));
    yardstick.missed = starved_part(diff, &sides[0]);
    return change_of(diff, sides, yardstick);
}

/* A thread that waits for a moment to come waits less if it was held up before, and a poller that
 * is held up misses a wait's place. A wait fails only if its growth also passes the limit as a
 * share of all the time that threads were at work. */
static struct change wait_change(const struct diff *diff, struct series sides[2], bool is_work)
{
    double work_ns = mean_of(diff, 0, diff->inputs[0]->has_focus ? SIDE_SAMPLED_NS : SIDE_CPU_NS) +
                     diff->totals[TOTAL_WAITING].change.before;
    struct change change = change_of(
        diff, sides,
        (struct yardstick){.least = MAX(MIN_SHARE * work_ns, per_basis(diff, MIN_WALL_NS)),
                           .load = starved_ns(diff) + mean_of(diff, 0, SIDE_UNPLACED_NS),
                           .spread = ASSUMED_SPREAD,
                           .is_informative = !is_work});
    change.is_over_limit &= passes_limit(diff, change.after - change.before, work_ns);
    return change;
}

static struct change peak_change(const struct diff *diff, struct series sides[2], bool is_rough)
{
    double region_bytes =
        fabs(mean_of(diff, 1, SIDE_REGION_BYTES) - mean_of(diff, 0, SIDE_REGION_BYTES));
    return change_of(diff, sides,
                     (struct yardstick){.least = MIN_PEAK_BYTES + region_bytes,
                                        .allowance = region_bytes + grown_part(diff, &sides[0]),
                                        .spread = ASSUMED_SPREAD,
                                        .is_informative = is_rough});
}

static struct change heap_change(const struct diff *diff, struct series sides[2],
                                 enum side_figure total)
{
    bool is_level = total != SIDE_ALLOCATED_BYTES;
    double scale = is_level ? 1 : per_basis(diff, 1);
    for (int side = 0; side < 2; side++)
        series_allow_sample(&sides[side], HEAP_SAMPLE_BYTES * scale);
    return change_of(diff, sides,
                     (struct yardstick){
                         .least = MAX(MIN_SHARE * larger_mean(diff, total), MIN_HEAP_BYTES * scale),
                         .allowance = is_level ? grown_part(diff, &sides[0]) : 0,
                         .missed = is_level ? 0 : starved_part(diff, &sides[0]),
                         .spread = ASSUMED_SPREAD});
}

static void regression_add(struct diff *diff, const char *what, const char *name,
                           const struct change *change, bool is_bytes, const char *ending)
{
    if (!change->is_over_limit)
        return;
    struct number_text texts[2];
    for (int side = 0; side < 2; side++) {
        int64_t value = llround(side == 0 ? change->before : change->after);
        texts[side] = is_bytes ? text_bytes((uint64_t)value) : text_duration(value);
    }
    g_ptr_array_add(diff->regressions, g_strdup_printf("%s%s went from %s to %s%s", what, name,
                                                       texts[0].text, texts[1].text, ending));
}

/* Rows. */

typedef void row_visitor(struct diff *diff, const struct side_row *const rows[2], void *state);

/* A side that lacks a row has an empty one. */
static void rows_visit(struct diff *diff, enum side_table table, row_visitor *visit, void *state)
{
    GHashTable *before = diff->inputs[0]->tables[table];
    GHashTable *after = diff->inputs[1]->tables[table];
    TABLE_EACH(entry, before) {
        const struct side_row *row = entry.value;
        struct side_row empty = {row->name, .detail = row->detail};
        visit(diff,
              (const struct side_row *[]){row, g_hash_table_lookup(after, entry.key) ?: &empty},
              state);
    }
    TABLE_EACH(entry, after) {
        const struct side_row *row = entry.value;
        struct side_row empty = {row->name, .detail = row->detail};
        if (!g_hash_table_contains(before, entry.key))
            visit(diff, (const struct side_row *[]){&empty, row}, state);
    }
}

static double time_under(const struct diff *diff, const struct side_row *const rows[2], int side,
                         const char *user)
{
    const double *sum = rows[side]->users ? g_hash_table_lookup(rows[side]->users, user) : NULL;
    return sum ? *sum / diff->inputs[side]->names->len : 0;
}

/* The user's function under which the time moved furthest in the direction of `change`. */
static const char *find_user(const struct diff *diff, const struct side_row *const rows[2],
                             const struct change *change)
{
    int larger = change->after > change->before;
    const char *user = NULL;
    double most = 0;
    if (!rows[larger]->users)
        return NULL;
    TABLE_EACH(entry, rows[larger]->users) {
        double moved =
            time_under(diff, rows, larger, entry.key) - time_under(diff, rows, !larger, entry.key);
        if (moved > most || (moved == most && g_strcmp0(entry.key, user) < 0)) {
            most = moved;
            user = entry.key;
        }
    }
    return user;
}

static void function_compare(struct diff *diff, const struct side_row *const rows[2],
                             void *has_unnamed)
{
    struct row_change row = {rows[0]->name, .detail = rows[0]->detail};
    for (int column = 0; column < 2; column++) {
        struct series sides[2];
        amount_series(diff, rows, column, sides);
        row.of[column] = cpu_change(diff, sides, false);
    }
    /* Work that only moved, as by inlining or a new name, is no regression. */
    row.of[1].is_over_limit &= row.of[1].before > 0 && !rows[0]->is_placeholder;
    /* What a busy machine adds can fall on one function, such as the one that takes page faults. */
    if (diff->inputs[0]->names->len + diff->inputs[1]->names->len == 2)
        row.of[1].is_over_limit &=
            row.of[1].after - row.of[1].before >
            pow(contention_of(diff), 2) * diff->totals[TOTAL_CPU].change.margin;
    row.of[0].is_over_limit &= row.of[1].is_over_limit;
    if (row.of[0].is_real || (row.of[1].is_real && (rows[0]->does_work || rows[1]->does_work))) {
        row.user = find_user(diff, rows, &row.of[0]);
        g_array_append_val(diff->rows[SIDE_FUNCTIONS], row);
        *(bool *)has_unnamed |= rows[0]->is_unnamed || rows[1]->is_unnamed;
    }
}

/* The share of a zone's time after that a busy machine explains. No zone is drawn out exactly as
 * the whole run is, so a rise in load counts twice, and a steady load in part. */
static double zone_load_share(const struct diff *diff)
{
    double ratio = MAX(stretch_of(diff, 1) / stretch_of(diff, 0), 1);
    double steady = (1 - 1 / stretch_of(diff, 1)) / 4;
    return 1 - (1 - steady) / (ratio * ratio);
}

static struct change zone_mean_change(const struct diff *diff, const struct side_row *const rows[2],
                                      double calls)
{
    struct series sides[] = {rows[0]->of[1], rows[1]->of[1]};
    struct measure after = series_mean(&sides[1]);
    /* Calls that are too few to show how they vary may have had all of the run's delay. */
    double load = after.value * (isnan(series_margin(sides)) ? 1 : zone_load_share(diff));
    sides[0].sum.delay_most = sides[1].sum.delay_most = 0;
    struct change change =
        change_of(diff, sides,
                  (struct yardstick){.least = MIN_ZONE_CHANGE * series_mean(&sides[0]).value,
                                     .load = MIN(load, after.delay_most)});
    if (sides[0].count == 0 || sides[1].count == 0)
        return (struct change){change.before, change.after, .margin = NAN};
    change.is_over_limit &=
        (change.after - change.before) * calls > per_basis(diff, MIN_FAILING_ZONE_NS);
    return change;
}

static void zone_compare(struct diff *diff, const struct side_row *const rows[2],
                         G_GNUC_UNUSED void *state)
{
    struct row_change row = {.name = rows[0]->name};
    struct series calls[2];
    amount_series(diff, rows, 0, calls);
    row.of[0] = change_of(diff, calls,
                          (struct yardstick){.least = MIN_ZONE_CHANGE * series_mean(calls).value,
                                             .is_informative = true});
    row.of[1] = zone_mean_change(diff, rows, row.of[0].after);
    for (int side = 0; side < 2; side++)
        row.p99_ns[side] = (uint64_t)series_mean(&rows[side]->p99_ns).value;
    if (row.of[0].is_real || row.of[1].is_real)
        g_array_append_val(diff->rows[SIDE_ZONES], row);
}

/* Whether a thread is idle is a guess, which can differ between runs. One such guess is enough. */
static bool wait_is_idle(const struct side_row *const rows[2])
{
    return rows[0]->of[1].sum.value > rows[0]->of[0].sum.value / 2 ||
           rows[1]->of[1].sum.value > rows[1]->of[0].sum.value / 2;
}

static bool wait_is_work(const struct side_row *const rows[2])
{
    return !wait_is_idle(rows) && !rows[0]->is_placeholder && !rows[1]->is_placeholder;
}

/* The spread of each place is known, but not that of their sum, which is at most the sum of theirs.
 */
struct waiting {
    struct series sides[2];
    double deviations[2];
};

static void wait_sum(struct diff *diff, const struct side_row *const rows[2], void *state)
{
    struct waiting *waiting = state;
    struct series sides[2];
    amount_series(diff, rows, 0, sides);
    for (int side = 0; side < 2 && wait_is_work(rows); side++) {
        measure_add(&waiting->sides[side].sum, sides[side].sum);
        waiting->deviations[side] += sqrt(series_scatter(&sides[side]));
    }
}

/* A place that is new may only be an old one under another name, unless the total grew with it. */
static void place_check_new(struct change *change, const struct change *total)
{
    change->is_over_limit &= change->before > 0 || total->is_over_limit;
}

static void wait_compare(struct diff *diff, const struct side_row *const rows[2],
                         G_GNUC_UNUSED void *state)
{
    struct row_change row = {rows[0]->name, rows[0]->detail, .is_idle = wait_is_idle(rows)};
    struct series sides[2];
    amount_series(diff, rows, 0, sides);
    row.of[0] = wait_change(diff, sides, wait_is_work(rows));
    place_check_new(&row.of[0], &diff->totals[TOTAL_WAITING].change);
    /* Idle time explains a change in elapsed time, and otherwise only mirrors the load. */
    bool explains = diff->question.basis == DIFF_PER_RUN && !sides_are_open_ended(diff->inputs);
    if (row.of[0].is_real && (wait_is_work(rows) || (explains && !row.of[0].may_be_load)))
        g_array_append_val(diff->rows[SIDE_WAITS], row);
}

static void heap_compare(struct diff *diff, const struct side_row *const rows[2],
                         G_GNUC_UNUSED void *state)
{
    struct row_change row = {rows[0]->name, .detail = rows[0]->detail};
    for (int column = 0; column < 2; column++) {
        struct series sides[2];
        amount_series(diff, rows, column, sides);
        row.of[column] =
            heap_change(diff, sides, column == 0 ? SIDE_LIVE_BYTES : SIDE_ALLOCATED_BYTES);
        place_check_new(&row.of[column],
                        &diff->totals[column == 0 ? TOTAL_LIVE : TOTAL_ALLOCATED].change);
    }
    if (row.of[0].is_real || row.of[1].is_real)
        g_array_append_val(diff->rows[SIDE_HEAP], row);
}

static void program_compare(struct diff *diff, const struct side_row *const rows[2],
                            G_GNUC_UNUSED void *state)
{
    struct series sides[] = {rows[0]->of[0], rows[1]->of[0]};
    struct row_change row = {rows[0]->name, .of[0] = peak_change(diff, sides, false)};
    if (sides[0].count > 0 && sides[1].count > 0 && row.of[0].is_real)
        g_array_append_val(diff->rows[SIDE_PROGRAMS], row);
}

static double size_of(const struct change *change)
{
    return change->is_real ? fabs(change->after - change->before) : 0;
}

static int compare_sizes(double a, double b)
{
    return (a < b) - (a > b);
}

static int compare_rows(const void *left, const void *right)
{
    const struct row_change *a = left;
    const struct row_change *b = right;
    return compare_sizes(size_of(&a->of[0]), size_of(&b->of[0]))
               ?: compare_sizes(size_of(&a->of[1]), size_of(&b->of[1]))
               ?: strcmp(a->name, b->name) ?: g_strcmp0(a->detail, b->detail);
}

static double zone_growth(const struct row_change *zone)
{
    return fabs(zone->of[0].after * zone->of[1].after - zone->of[0].before * zone->of[1].before);
}

static int compare_zones(const void *left, const void *right)
{
    return compare_sizes(zone_growth(left), zone_growth(right)) ?: compare_rows(left, right);
}

static void rows_find(struct diff *diff)
{
    bool has_unnamed = false;
    diff->has_functions = sides_have_samples(diff->inputs);
    if (diff->has_functions)
        rows_visit(diff, SIDE_FUNCTIONS, function_compare, &has_unnamed);
    if (has_unnamed)
        caveats_add(
            diff->caveats, "unnamed_functions",
            "Functions without symbols are matched by address, which differs between builds.");
    rows_visit(diff, SIDE_ZONES, zone_compare, NULL);
    if (diff->totals[TOTAL_WAITING].is_known)
        rows_visit(diff, SIDE_WAITS, wait_compare, NULL);
    if (diff->totals[TOTAL_LIVE].is_known)
        rows_visit(diff, SIDE_HEAP, heap_compare, NULL);
    if (g_hash_table_size(diff->inputs[1]->tables[SIDE_PROGRAMS]) > 1)
        rows_visit(diff, SIDE_PROGRAMS, program_compare, NULL);
    for (int table = 0; table < SIDE_TABLE_COUNT; table++)
        g_array_sort(diff->rows[table], table == SIDE_ZONES ? compare_zones : compare_rows);
}

/* Totals. */

static void total_set(struct diff *diff, enum diff_total total, struct change change)
{
    diff->totals[total].is_known = true;
    diff->totals[total].change = change;
}

static void cpu_compare(struct diff *diff)
{
    bool is_sampled = diff->inputs[0]->is_cpu_sampled || diff->inputs[1]->is_cpu_sampled;
    if (is_sampled && !sides_have_samples(diff->inputs))
        return;
    struct series sides[2];
    figure_series(diff, is_sampled ? SIDE_SAMPLED_NS : SIDE_CPU_NS, sides);
    if (is_sampled)
        diff->totals[TOTAL_CPU].title =
            diff->inputs[0]->has_focus ? "CPU time in focus" : "Sampled CPU time";
    total_set(diff, TOTAL_CPU, cpu_change(diff, sides, !is_sampled));
}

static void elapsed_compare(struct diff *diff)
{
    if (!sides_know(diff->inputs, SIDE_ELAPSED_NS) || diff->question.basis == DIFF_PER_SECOND)
        return;
    struct series sides[2];
    figure_series(diff, SIDE_ELAPSED_NS, sides);
    bool is_own = diff->question.basis == DIFF_PER_RUN && !sides_are_open_ended(diff->inputs);
    struct yardstick yardstick = cpu_yardstick(diff, true);
    yardstick.least = per_basis(diff, MIN_WALL_NS);
    yardstick.is_informative = !is_own;
    total_set(diff, TOTAL_ELAPSED, change_of(diff, sides, yardstick));
    if (!is_own && diff->question.basis == DIFF_PER_RUN && diff->question.limit_percent >= 0)
        caveats_add(diff->caveats, "open_ended",
                    "Elapsed time fails no limit here, because it is that of a server, of a "
                    "program that was stopped, or of a window.");
}

static void waiting_compare(struct diff *diff)
{
    if (!sides_know(diff->inputs, SIDE_RUNNABLE_NS))
        return;
    struct waiting waiting = {0};
    rows_visit(diff, SIDE_WAITS, wait_sum, &waiting);
    for (int side = 0; side < 2; side++) {
        struct series *series = &waiting.sides[side];
        series->count = diff->inputs[side]->names->len;
        series->squares =
            pow(waiting.deviations[side], 2) + pow(series->sum.value, 2) / series->count;
    }
    diff->totals[TOTAL_WAITING].change.before = series_mean(&waiting.sides[0]).value;
    total_set(diff, TOTAL_WAITING, wait_change(diff, waiting.sides, true));

    struct series sides[2];
    figure_series(diff, SIDE_RUNNABLE_NS, sides);
    total_set(diff, TOTAL_RUNNABLE,
              change_of(diff, sides,
                        (struct yardstick){.least = per_basis(diff, MIN_WALL_NS),
                                           .spread = ASSUMED_SPREAD,
                                           .is_informative = true}));
}

/* Readings can miss a peak, and a few are likely to. */
static void memory_compare(struct diff *diff)
{
    struct series sides[2];
    if (sides_know(diff->inputs, SIDE_PEAK_BYTES)) {
        figure_series(diff, SIDE_PEAK_BYTES, sides);
        total_set(diff, TOTAL_PEAK, peak_change(diff, sides, false));
    } else if (sides_know(diff->inputs, SIDE_READ_BYTES)) {
        figure_series(diff, SIDE_READ_BYTES, sides);
        bool is_rough = diff->inputs[0]->has_few_readings || diff->inputs[1]->has_few_readings;
        total_set(diff, TOTAL_PEAK, peak_change(diff, sides, is_rough));
        diff->totals[TOTAL_PEAK].title = "Highest reading of memory";
    } else if (diff_side_knows(diff->inputs[0], SIDE_PEAK_BYTES) ||
               diff_side_knows(diff->inputs[1], SIDE_PEAK_BYTES)) {
        caveats_add(diff->caveats, "one_without_peak",
                    "Only one side has its peak memory, so that was not compared. An older Tacho "
                    "did not record it.");
    }
    if (!sides_know(diff->inputs, SIDE_LIVE_BYTES))
        return;
    figure_series(diff, SIDE_LIVE_BYTES, sides);
    total_set(diff, TOTAL_LIVE, heap_change(diff, sides, SIDE_LIVE_BYTES));
    figure_series(diff, SIDE_ALLOCATED_BYTES, sides);
    total_set(diff, TOTAL_ALLOCATED, heap_change(diff, sides, SIDE_ALLOCATED_BYTES));
    if (!sides_know(diff->inputs, SIDE_HEAP_PEAK_BYTES))
        return;
    figure_series(diff, SIDE_HEAP_PEAK_BYTES, sides);
    total_set(diff, TOTAL_HEAP_PEAK, heap_change(diff, sides, SIDE_HEAP_PEAK_BYTES));
}

/* What has no stack can grow through code that the user chose to leave out. */
static void unfocused_excuse(struct diff *diff)
{
    diff->totals[TOTAL_ELAPSED].change.is_over_limit = false;
    diff->totals[TOTAL_PEAK].change.is_over_limit = false;
    static const enum side_table TABLES[] = {SIDE_ZONES, SIDE_PROGRAMS};
    for (size_t i = 0; i < G_N_ELEMENTS(TABLES); i++) {
        for (guint at = 0; at < diff->rows[TABLES[i]]->len; at++) {
            struct change *of = g_array_index(diff->rows[TABLES[i]], struct row_change, at).of;
            of[0].is_over_limit = of[1].is_over_limit = false;
        }
    }
    caveats_add(diff->caveats, "focus",
                "Elapsed time, waiting for a CPU, peak memory and zones are of the whole program, "
                "and fail no limit under --focus.");
}

static void doubts_note(struct diff *diff)
{
    const struct change *cpu = &diff->totals[TOTAL_CPU].change;
    double growth = cpu->after - cpu->before;
    if (!cpu->is_over_limit && passes_limit(diff, growth, cpu->before) &&
        growth > per_basis(diff, MIN_CPU_NS))
        caveats_add(diff->caveats, "too_noisy",
                    "CPU time grew by more than the limit, but noise can account for that. Give "
                    "more recordings a side, or record on a quieter machine.");
    bool is_one_a_side = diff->inputs[0]->names->len + diff->inputs[1]->names->len == 2;
    if (cpu->is_over_limit && is_one_a_side && contention_of(diff) > BUSY_CONTENTION)
        caveats_add(diff->caveats, "busy_machine",
                    "The machine was busy, which can make the same work take far more CPU time. "
                    "Several recordings a side tell that from a regression.");
}

static void regressions_find(struct diff *diff)
{
    static const struct {
        enum side_table table;
        int column;
        const char *what;
    } GATED[] = {
        {SIDE_FUNCTIONS, 1, "The function "},     {SIDE_ZONES, 1, "The mean of the zone "},
        {SIDE_WAITS, 0, "Waiting in "},           {SIDE_HEAP, 0, "The live heap of "},
        {SIDE_HEAP, 1, "The heap allocated in "}, {SIDE_PROGRAMS, 0, "The peak memory of "},
    };
    for (guint i = 0; diff->question.limit_percent >= 0 && i < diff->endings->len; i++) {
        const struct ending_change *end = &g_array_index(diff->endings, struct ending_change, i);
        if (end->is_new_failure)
            g_ptr_array_add(diff->regressions, g_strconcat(end->program, " ", end->ending, NULL));
    }
    for (const struct total_change *total = diff->totals; total < diff->totals + TOTAL_COUNT;
         total++)
        regression_add(diff, total->title, "", &total->change, total->is_bytes, "");
    for (size_t i = 0; i < G_N_ELEMENTS(GATED); i++) {
        const GArray *rows = diff->rows[GATED[i].table];
        for (guint at = 0; at < rows->len; at++) {
            const struct row_change *row = &g_array_index(rows, struct row_change, at);
            regression_add(diff, GATED[i].what, row->name, &row->of[GATED[i].column],
                           GATED[i].table == SIDE_HEAP || GATED[i].table == SIDE_PROGRAMS,
                           GATED[i].table == SIDE_FUNCTIONS ? ", with its callees" : "");
        }
    }
}

struct diff *diff_new(const struct diff_side *before, const struct diff_side *after)
{
    struct diff *diff = g_new(struct diff, 1);
    *diff = (struct diff){
        .inputs = {before, after},
        .sides = {before->summary, after->summary},
        .scales = {before->sample_scale, after->sample_scale},
        .question = *before->question,
        .endings = endings_compare(before->endings, after->endings),
        .totals =
            {
                [TOTAL_CPU] = {"cpu_ns", "CPU time", .is_bytes = false},
                [TOTAL_ELAPSED] = {"elapsed_ns", "Elapsed time", .is_bytes = false},
                [TOTAL_WAITING] = {"waiting_ns", "Waiting during work", .is_bytes = false},
                [TOTAL_RUNNABLE] = {"runnable_ns", "Waiting for a CPU", .is_bytes = false},
                [TOTAL_PEAK] = {"peak_resident_bytes", "Peak memory", .is_bytes = true},
                [TOTAL_LIVE] = {"heap_live_bytes", "Heap live at the end", .is_bytes = true},
                [TOTAL_ALLOCATED] = {"heap_allocated_bytes", "Heap allocated", .is_bytes = true},
                [TOTAL_HEAP_PEAK] = {"heap_peak_bytes", "Heap at its peak", .is_bytes = true},
            },
        .regressions = g_ptr_array_new_with_free_func(g_free),
        .obstacles = caveats_new(),
        .caveats = caveats_new(),
    };
    for (int table = 0; table < SIDE_TABLE_COUNT; table++)
        diff->rows[table] = g_array_new(false, false, sizeof(struct row_change));
    diff->has_new_failure = endings_have_new_failure(diff->endings);
    cpu_compare(diff);
    elapsed_compare(diff);
    waiting_compare(diff);
    memory_compare(diff);
    rows_find(diff);
    obstacles_find(diff->inputs, diff->endings, diff->obstacles, diff->caveats);
    if (before->has_focus)
        unfocused_excuse(diff);
    doubts_note(diff);
    regressions_find(diff);
    return diff;
}

void diff_free(struct diff *diff)
{
    for (int table = 0; table < SIDE_TABLE_COUNT; table++)
        g_array_unref(diff->rows[table]);
    g_array_unref(diff->endings);
    g_ptr_array_unref(diff->regressions);
    g_array_unref(diff->obstacles);
    g_array_unref(diff->caveats);
    g_free(diff);
}

bool diff_fails(const struct diff *diff)
{
    return diff->question.limit_percent >= 0 && diff->regressions->len + diff->obstacles->len > 0;
}

/* Counts the instances of each name, then splits them into a slow and a typical group.
 *
 * Memory is bounded: of each name only the slowest instances and a uniform random sample
 * ("drawn") are kept. The random seed is fixed, so a recording always gives the same answer.
 */
#include "tool/analysis/why/selection.h"

#include "common/format/percentile.h"
#include "tool/analysis/order.h"
#include "tool/analysis/timed_calls.h"
#include "tool/analysis/why/finding.h"
#include "tool/recording/read/recording.h"
#include "tool/util/text.h"

#include <inttypes.h>

struct population {
    const char *name;
    const struct site *site; /* the first that was seen */
    bool is_event_loop;
    uint64_t count;
    int64_t max_ns;
    GArray *slowest; /* struct why_instance, slowest first; with a context, only those in it */
    GArray *drawn;   /* struct why_instance, fastest first; none is open */
};

/* Instances that are kept, of one name and of all names together. */
enum {
    SLOWEST_MAX = 10000,
    DRAWN_MAX = 40000,
    SLOWEST_OF_ALL = 150000,
    DRAWN_OF_ALL = 450000,
    KEPT_MIN = 16,
};

struct counting {
    struct population seen; /* `slowest` is a heap, with the fastest of them on top */
    int64_t floor_ns;       /* what an instance must exceed to join the heap */
    uint64_t next_drawn;
    uint32_t stride; /* one instance in this many is drawn */
};

struct population_scan {
    const struct why_question *question;
    char *name; /* without blanks around it; NULL for any */
    GStringChunk *texts;
    bool *is_asked;            /* by name index */
    struct counting *by_name;  /* likewise */
    struct counting made_name; /* of markers that got the asked name at run time */
    guint slowest_max;
    guint drawn_max;
    GRand *random;
};

static struct why_instance *instances_of(const GArray *array)
{
    return (struct why_instance *)array->data;
}

static int compare_fastest_first(const void *left, const void *right)
{
    return order_ascending(((const struct why_instance *)left)->duration_ns,
                           ((const struct why_instance *)right)->duration_ns);
}

static int compare_slowest_first(const void *left, const void *right)
{
    return -compare_fastest_first(left, right);
}

static void heap_replace_top(GArray *array, const struct why_instance *instance)
{
    struct why_instance *heap = instances_of(array);
    guint at = 0;
    for (guint child; (child = 2 * at + 1) < array->len; at = child) {
        child += child + 1 < array->len && heap[child + 1].duration_ns < heap[child].duration_ns;
        if (heap[child].duration_ns >= instance->duration_ns)
            break;
        heap[at] = heap[child];
    }
    heap[at] = *instance;
}

static void keep_slow(const struct population_scan *scan, struct counting *counting,
                      const struct why_instance *instance)
{
    GArray *heap = counting->seen.slowest;
    if (heap->len == scan->slowest_max) {
        heap_replace_top(heap, instance);
    } else {
        g_array_append_vals(heap, instance, 1);
        if (heap->len < scan->slowest_max)
            return;
        g_array_sort(heap, compare_fastest_first);
    }
    counting->floor_ns = instances_of(heap)->duration_ns;
}

/* Strides and evictions are random, to avoid aliasing with a periodic workload. */
static void keep_drawn(struct population_scan *scan, struct counting *counting,
                       const struct why_instance *instance)
{
    GArray *drawn = counting->seen.drawn;
    g_array_append_vals(drawn, instance, 1);
    if (drawn->len > scan->drawn_max) {
        for (guint i = drawn->len; i-- > 0;) {
            if (g_rand_boolean(scan->random))
                g_array_remove_index_fast(drawn, i);
        }
        counting->stride *= 2;
    }
    counting->next_drawn =
        counting->seen.count + 1 + g_rand_int(scan->random) % (2 * counting->stride - 1);
}

static void keep_instance(struct population_scan *scan, struct counting *counting,
                          const struct why_instance *instance)
{
    struct population *seen = &counting->seen;
    if (!seen->site) {
        seen->site = instance->site;
        seen->name = seen->name ?: instance->site->name;
        seen->slowest = g_array_new(false, false, sizeof *instance);
        seen->drawn = g_array_new(false, false, sizeof *instance);
        counting->floor_ns = -1;
        counting->stride = 1;
    }
    seen->max_ns = MAX(seen->max_ns, instance->duration_ns);
    const struct why_question *question = scan->question;
    if (instance->duration_ns > counting->floor_ns &&
        (question->criterion != WHY_CONTEXT || instance->context == question->context))
        keep_slow(scan, counting, instance);
    if (seen->count >= counting->next_drawn && !instance->is_open)
        keep_drawn(scan, counting, instance);
}

/* Returns whether the instance may be one to keep. */
static inline bool count_instance(struct counting *counting, int64_t duration_ns)
{
    return ++counting->seen.count >= counting->next_drawn || duration_ns > counting->floor_ns;
}

/* Out of line, so that the many zones that are only counted need no stack frame. */
static __attribute__((noinline)) void
keep_zone(struct population_scan *scan, struct counting *counting, const struct zone_event *zone)
{
    keep_instance(scan, counting,
                  &(struct why_instance){.thread = zone->thread,
                                         .site = zone->site,
                                         .start_ns = zone->start_ns,
                                         .duration_ns = zone->duration_ns,
                                         .context = zone->context,
                                         .is_open = zone->is_open});
}

static void add_zone(void *state, const struct zone_event *zone)
{
    struct population_scan *scan = state;
    struct counting *counting = &scan->by_name[zone->site->name_index];
    if (!scan->is_asked[zone->site->name_index])
        counting->seen.count++;
    else if (count_instance(counting, zone->duration_ns))
        keep_zone(scan, counting, zone);
}

/* NULL if the question is not about this marker. Of Tacho's own, only loop.busy is a piece of work;
 * the others count if they are asked for. */
static struct counting *counting_of(struct population_scan *scan, const struct marker_event *marker)
{
    struct counting *counting = &scan->by_name[marker->site->name_index];
    enum call_kind kind;
    if (call_kind_of(marker, &kind)) {
        counting->seen.is_event_loop = kind == CALL_LOOP_BUSY;
        if (!scan->name && kind != CALL_LOOP_BUSY)
            return NULL;
    }
    if (scan->is_asked[marker->site->name_index])
        return counting;
    counting->seen.count++;
    if (marker->name == marker->site->name || g_ascii_strcasecmp(marker->name, scan->name) != 0)
        return NULL;
    scan->made_name.seen.name = g_string_chunk_insert_const(scan->texts, marker->name);
    return &scan->made_name;
}

static void add_marker(void *state, const struct marker_event *marker)
{
    if (marker->phase != MARKER_INTERVAL && marker->phase != MARKER_UNENDED)
        return;
    struct counting *counting = counting_of(state, marker);
    if (counting && count_instance(counting, marker->duration_ns))
        keep_instance(state, counting,
                      &(struct why_instance){.thread = marker->thread,
                                             .site = marker->site,
                                             .start_ns = marker->start_ns,
                                             .duration_ns = marker->duration_ns,
                                             .context = marker->context,
                                             .is_open = marker->phase == MARKER_UNENDED});
}

/* A name that is written exactly hides those that differ from it in case. Returns how many fit. */
static guint mark_asked(struct population_scan *scan, const GPtrArray *sites)
{
    bool has_exact = false;
    for (guint i = 0; scan->name && i < sites->len; i++)
        has_exact |= g_str_equal(((struct site *)sites->pdata[i])->name, scan->question->name);
    guint names = 0;
    for (guint i = 0; i < sites->len; i++) {
        const struct site *site = sites->pdata[i];
        bool fits = has_exact ? g_str_equal(site->name, scan->question->name)
                              : !scan->name || g_ascii_strcasecmp(site->name, scan->name) == 0;
        names += fits && !scan->is_asked[site->name_index];
        scan->is_asked[site->name_index] = fits;
    }
    return names;
}

static void population_free(void *pointer)
{
    struct population *population = pointer;
    g_array_unref(population->slowest);
    g_array_unref(population->drawn);
    g_free(population);
}

static void publish(GPtrArray *populations, const struct population *seen)
{
    if (!seen->site)
        return;
    g_array_sort(seen->slowest, compare_slowest_first);
    g_array_sort(seen->drawn, compare_fastest_first);
    g_ptr_array_add(populations, g_memdup2(seen, sizeof *seen));
}

static bool has_totals(const struct population_scan *scan, const struct recording *recording)
{
    for (guint i = 0; i < recording->totals->len; i++) {
        const struct site *site = ((struct site_total *)recording->totals->pdata[i])->site;
        if (site->kind != SITE_MARKER && scan->is_asked[site->name_index])
            return true;
    }
    return false;
}

static bool refuse(const struct population_scan *scan, const struct recording *recording,
                   const struct scope *scope, GError **error)
{
    const char *where = scope->filter.threads || scope_has_window(scope) ? "what the filters keep"
                                                                         : "the recording";
    if (!scan->name)
        return fail(error,
                    "%s has no zone, interval marker or event loop to compare; put "
                    "TACHO_ZONE(\"request\") around a unit of work, or see `tacho report --wall`",
                    where);
    if (has_totals(scan, recording))
        return fail(error,
                    "%s has only totals of '%s', and no single calls; they need a TACHO_ZONE, and "
                    "a threshold that some of them pass",
                    where, scan->name);
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (guint i = 0; i < recording->sites->len; i++) {
        const struct site *site = recording->sites->pdata[i];
        if (scan->by_name[site->name_index].seen.count > 0)
            g_ptr_array_add(names, (char *)site->name);
    }
    g_autofree char *list = names_list(names);
    return fail(error, "%s has no zone or interval marker '%s'%s%s", where, scan->name,
                names->len > 0 ? "; choose from " : ", nor any other", list);
}

/* An array of struct population: one for each name that fits the question, and at least one. */
static GPtrArray *populations_read(struct recording *recording, const struct scope *scope,
                                   const struct why_question *question, GStringChunk *texts,
                                   GError **error)
{
    guint site_count = recording->sites->len;
    g_autofree char *name = question->name ? g_strstrip(g_strdup(question->name)) : NULL;
    g_autofree bool *is_asked = g_new0(bool, site_count);
    g_autofree struct counting *by_name = g_new0(struct counting, site_count);
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    struct population_scan scan = {question, name, texts, is_asked, by_name, .random = random};
    guint names = mark_asked(&scan, recording->sites) ?: 1;
    scan.slowest_max = CLAMP(SLOWEST_OF_ALL / names, KEPT_MIN, SLOWEST_MAX);
    scan.drawn_max = CLAMP(DRAWN_OF_ALL / names, KEPT_MIN, DRAWN_MAX);

    struct visitor visitor = {.state = &scan, .zone = add_zone, .marker = add_marker};
    bool is_read = recording_read(recording, &scope->filter, &visitor, error);
    g_autoptr(GPtrArray) populations = g_ptr_array_new_with_free_func(population_free);
    for (guint i = 0; i < site_count; i++)
        publish(populations, &by_name[i].seen);
    publish(populations, &scan.made_name.seen);
    if (!is_read || (populations->len == 0 && !refuse(&scan, recording, scope, error)))
        return NULL;
    return g_steal_pointer(&populations);
}

/* Choosing the slow and the typical instances of a population. */

enum {
    FINDINGS_MAX = 3,
    TAIL_PERCENTILE = 99,
    TAIL_WANTED = 10,   /* below this many, add instances that are nearly as slow */
    GAP_RATIO = 4,      /* between neighbouring durations, that sets the stalls apart */
    GAP_MIN_STALLS = 3, /* fewer may be accidents that would hide a common cause */
    RANKED_MIN = 5,     /* instances that a name needs to have a tail */
    LESSER_TAIL_PARTS = 10,
};

/* The most instance time to examine in one group, which bounds the samples and waits kept. */
static const int64_t EXAMINED_MAX_NS = INT64_C(200000000000);

struct selection {
    const struct population *population;
    enum why_criterion criterion;
    int64_t median_ns;
    int64_t threshold_ns;
    uint64_t slow_count;
    guint kept;     /* of the population's slowest */
    double tail_ns; /* by how much they passed the median, in all */
    int precedence;
};

static const struct why_instance *instance_at(const GArray *instances, guint index)
{
    return &g_array_index(instances, struct why_instance, index);
}

static int64_t duration_at(const GArray *instances, guint index)
{
    return instance_at(instances, index)->duration_ns;
}

static int64_t drawn_percentile(const struct population *population, double percent)
{
    const GArray *drawn = population->drawn;
    return drawn->len > 0 ? duration_at(drawn, percentile_rank(drawn->len, percent) - 1) : 0;
}

static double tail_ns(const struct selection *selection, guint count)
{
    double total_ns = 0;
    for (guint i = 0; i < count; i++)
        total_ns += MAX(duration_at(selection->population->slowest, i) - selection->median_ns, 0);
    return total_ns;
}

static void select_count(struct selection *selection, uint64_t count)
{
    const GArray *slowest = selection->population->slowest;
    selection->slow_count = count;
    selection->kept = MIN(count, slowest->len);
    if (selection->kept > 0)
        selection->threshold_ns = duration_at(slowest, selection->kept - 1);
}

static uint64_t count_past(const struct population *population, double percent)
{
    return MAX(population->count - percentile_rank(population->count, percent), 1);
}

static void select_percentile(struct selection *selection, double percent)
{
    select_count(selection, count_past(selection->population, percent));
    if (selection->slow_count > selection->kept)
        selection->threshold_ns = drawn_percentile(selection->population, percent);
}

/* A few long stalls would be averaged away among the thousands that fill the slowest 1%. */
static guint count_above_gap(const struct selection *selection, guint count)
{
    const GArray *slowest = selection->population->slowest;
    double all_ns = tail_ns(selection, count);
    for (guint above = MIN(count, slowest->len - 1); above >= GAP_MIN_STALLS; above--) {
        if (duration_at(slowest, above - 1) / GAP_RATIO > duration_at(slowest, above))
            return tail_ns(selection, above) >= all_ns / 2 ? above : count;
    }
    return count;
}

static void select_tail(struct selection *selection)
{
    const GArray *slowest = selection->population->slowest;
    guint count = MIN(count_past(selection->population, TAIL_PERCENTILE), slowest->len);
    int64_t near_ns = MAX(duration_at(slowest, count - 1) / 2, 3 * selection->median_ns);
    while (count < MIN(TAIL_WANTED, slowest->len) && duration_at(slowest, count) > near_ns)
        count++;
    selection->criterion = WHY_TAIL;
    select_count(selection, count_above_gap(selection, count));
}

/* Past the instances that were kept, the count is estimated from those that were drawn. */
static void select_over(struct selection *selection, int64_t over_ns)
{
    const struct population *population = selection->population;
    guint count = 0;
    while (count < population->slowest->len && duration_at(population->slowest, count) > over_ns)
        count++;
    select_count(selection, count);
    selection->threshold_ns = over_ns;
    if (count < population->slowest->len || count == population->count)
        return;
    uint64_t drawn_over = 0;
    for (guint i = 0; i < population->drawn->len; i++)
        drawn_over += duration_at(population->drawn, i) > over_ns;
    selection->slow_count = MAX(count, population->count * drawn_over / population->drawn->len);
}

/* A snapshot knows the budget that was passed, even if the settings changed afterwards. */
static int64_t budget_of(const struct recording *recording, const struct population *population)
{
    for (guint i = 0; i < recording->triggers->len; i++) {
        const struct trigger *trigger = recording->triggers->pdata[i];
        if (trigger->kind == TRIGGER_BUDGET &&
            trigger->site->name_index == population->site->name_index)
            return (int64_t)MIN(trigger->budget_ns, INT64_MAX);
    }
    const struct why_instance *slowest = instance_at(population->slowest, 0);
    return (int64_t)site_budget_ns(slowest->thread->process, slowest->site);
}

static void select_slow(struct selection *selection, const struct why *why)
{
    const struct why_question *question = &why->question;
    selection->criterion = question->criterion;
    if (question->criterion == WHY_CONTEXT) {
        select_count(selection, selection->population->slowest->len);
    } else if (question->criterion == WHY_PERCENTILE) {
        select_percentile(selection, question->percentile);
    } else if (question->criterion == WHY_DURATION) {
        select_over(selection, question->over_ns);
    } else {
        int64_t budget_ns = budget_of(why->recording, selection->population);
        selection->criterion = WHY_BUDGET;
        if (budget_ns > 0)
            select_over(selection, budget_ns);
        if (selection->kept == 0 && question->criterion != WHY_BUDGET)
            select_tail(selection);
    }
}

/* Ranks names when the user gave none: exceeded budgets first, then the program's own zones with a
 * latency tail, then its event loop, then the rest. */
static int precedence_of(const struct selection *selection)
{
    const struct population *population = selection->population;
    if (selection->kept == 0)
        return 0;
    if (selection->criterion == WHY_BUDGET)
        return 5;
    bool has_tail = population->drawn->len >= RANKED_MIN &&
                    duration_at(population->slowest, 0) / 2 >= selection->median_ns;
    if (has_tail || selection->criterion == WHY_CONTEXT)
        return population->is_event_loop ? 3 : 4;
    return population->drawn->len >= RANKED_MIN ? 2 : 1;
}

static int compare_selections(const void *left, const void *right)
{
    const struct selection *a = left;
    const struct selection *b = right;
    return b->precedence - a->precedence ?: (a->tail_ns < b->tail_ns) - (a->tail_ns > b->tail_ns);
}

/* Returns false once the group is full. */
static bool group_add(struct why_group *group, const struct why_instance *instance, bool is_slow)
{
    guint count = group->instances->len;
    double total_ns = group->mean_ns * count + (double)instance->duration_ns;
    if (count >= TAIL_WANTED && total_ns > (double)EXAMINED_MAX_NS)
        return false;
    g_array_append_vals(group->instances, instance, 1);
    g_array_index(group->instances, struct why_instance, count).is_slow = is_slow;
    group->mean_ns = total_ns / (count + 1);
    return true;
}

static bool is_typical(const struct selection *selection, const struct why_instance *instance,
                       uint64_t context)
{
    bool is_slow = selection->criterion == WHY_CONTEXT
                       ? instance->context == context
                       : instance->duration_ns >= selection->threshold_ns;
    const struct process *process = instance->thread->process;
    bool has_history = process->overwritten_events == 0 ||
                       instance->start_ns >= MAX(process->samples_from_ns, process->events_from_ns);
    return !is_slow && has_history &&
           instance->duration_ns <= 2 * selection->median_ns + WHY_SAMPLE_COST_NS;
}

static void add_typical(struct why_group *group, const struct selection *selection,
                        uint64_t context)
{
    const GArray *drawn = selection->population->drawn;
    double all_ns = (double)selection->median_ns * drawn->len;
    guint widest_stride = drawn->len / TAIL_WANTED;
    guint stride = 1 + (guint)MIN(2 * all_ns / (double)EXAMINED_MAX_NS, widest_stride);
    for (guint i = stride / 2; i < drawn->len; i += stride) {
        if (is_typical(selection, instance_at(drawn, i), context))
            group_add(group, instance_at(drawn, i), false);
    }
}

static struct why_finding *finding_new(const struct selection *selection, uint64_t context)
{
    const struct population *population = selection->population;
    struct why_finding *finding = g_new(struct why_finding, 1);
    *finding = (struct why_finding){
        .name = population->name,
        .site = population->site,
        .is_event_loop = population->is_event_loop,
        .count = population->count,
        .median_ns = selection->median_ns,
        .max_ns = population->max_ns,
        .criterion = selection->criterion,
        .threshold_ns = selection->threshold_ns,
        .slow_count = selection->slow_count,
        .slow.instances = g_array_new(false, false, sizeof(struct why_instance)),
        .typical.instances = g_array_new(false, false, sizeof(struct why_instance)),
        .causes = g_array_new(false, false, sizeof(struct why_cause)),
        .children = g_array_new(false, false, sizeof(struct why_child)),
        .correlations = g_array_new(false, false, sizeof(struct why_correlation)),
        .caveats = caveats_new(),
    };
    for (guint i = 0; i < selection->kept; i++) {
        if (!group_add(&finding->slow, instance_at(population->slowest, i), true))
            break;
    }
    if (selection->kept > 0)
        add_typical(&finding->typical, selection, context);
    finding->extra_ns = MAX(finding->slow.mean_ns - finding->typical.mean_ns, 0);
    return finding;
}

void finding_free(void *pointer)
{
    struct why_finding *finding = pointer;
    g_array_unref(finding->slow.instances);
    g_array_unref(finding->typical.instances);
    g_array_unref(finding->causes);
    g_array_unref(finding->children);
    g_array_unref(finding->correlations);
    g_array_unref(finding->caveats);
    g_free(finding);
}

static bool is_worth_adding(const struct selection *selection, const struct selection *worst)
{
    return selection->precedence == worst->precedence && selection->precedence > 2 &&
           selection->criterion != WHY_CONTEXT &&
           selection->tail_ns * LESSER_TAIL_PARTS >= worst->tail_ns;
}

static bool add_findings(struct why *why, const GPtrArray *populations, GError **error)
{
    g_autofree struct selection *selections = g_new0(struct selection, populations->len);
    for (guint i = 0; i < populations->len; i++) {
        struct selection *selection = &selections[i];
        selection->population = populations->pdata[i];
        selection->median_ns = drawn_percentile(selection->population, 50);
        select_slow(selection, why);
        selection->precedence = precedence_of(selection);
        if (selection->criterion == WHY_CONTEXT) /* the outermost */
            selection->tail_ns = (double)selection->threshold_ns;
        else if (selection->kept > 0)
            selection->tail_ns = tail_ns(selection, selection->kept);
        else /* none is slow: prefer the longest among names that have a threshold */
            selection->tail_ns = selection->threshold_ns > 0 ? selection->population->max_ns : -1;
    }
    qsort(selections, populations->len, sizeof *selections, compare_selections);

    if (selections->kept == 0 && selections->criterion == WHY_CONTEXT)
        return fail(error,
                    "no instance has the context %" PRIu64
                    "; `tacho why` without --context lists the slowest with theirs",
                    why->question.context);
    if (selections->threshold_ns == 0 && selections->criterion == WHY_BUDGET)
        return fail(error, "no budget was set for '%s'; use --over TIME instead",
                    selections->population->name);
    for (guint i = 0; i < MIN(populations->len, FINDINGS_MAX); i++) {
        if (i == 0 || is_worth_adding(&selections[i], selections))
            g_ptr_array_add(why->findings, finding_new(&selections[i], why->question.context));
    }
    return true;
}

bool findings_select(struct recording *recording, struct why *why, GError **error)
{
    g_autoptr(GPtrArray) populations =
        populations_read(recording, &why->scope, &why->question, why->texts, error);
    return populations && add_findings(why, populations, error);
}

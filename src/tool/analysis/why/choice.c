#include "tool/analysis/why/choice.h"

#include "common/format/percentile.h"
#include "tool/recording/read/recording.h"

#include <inttypes.h>

enum {
    FINDINGS_MAX = 3,
    TAIL_PERCENTILE = 99,
    TAIL_WANTED = 10,   /* fewer slow ones are joined by others that are nearly as slow */
    GAP_RATIO = 4,      /* between neighbouring durations, that sets the stalls apart */
    GAP_MIN_STALLS = 3, /* fewer may be accidents that would hide a common cause */
    RANKED_MIN = 5,     /* instances that a name needs to have a tail */
    LESSER_TAIL_PARTS = 10,
};

/* Of one group. It bounds the samples and waits that are kept. */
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

/* Among names that were not asked for: passed budgets, the program's own zones with a tail, its
 * event loop, and then whatever there is. */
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

bool choice_make(struct why *why, const GPtrArray *populations, GError **error)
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
        else /* the nearest miss, among those that have something to miss */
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

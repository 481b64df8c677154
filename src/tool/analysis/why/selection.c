/* Chooses which populations to explain, and the slow and the typical instances of each. */
#include "tool/analysis/why/selection.h"

#include "common/format/percentile.h"
#include "tool/analysis/why/cut.h"
#include "tool/recording/read/recording.h"
#include "tool/util/text.h"

#include <inttypes.h>

enum {
    FINDINGS_MAX = 3,
    TAIL_PERCENTILE = 99, /* if none is apart from the rest */
    TAIL_WANTED = 10,     /* below this many, add instances that are nearly as slow */
    RANKED_MIN = 5,       /* instances that a name needs to have a tail */
    WARM_UP_MIN = 20,     /* instances, for the first to be told from the rest */
    LESSER_TAIL_PARTS = 10,
    LOWER_TIER_PARTS = 100,
};

/* Of populations, when the user named none. */
enum precedence {
    PRECEDENCE_NONE_SLOW,
    PRECEDENCE_FEW,
    PRECEDENCE_EVEN,
    PRECEDENCE_EVEN_REQUESTS,
    PRECEDENCE_LOOP, /* this and the rest have a tail */
    PRECEDENCE_REQUESTS,
    PRECEDENCE_OWN,
    PRECEDENCE_BUDGET,
};

/* The most instance time to examine in one group, which bounds the samples and waits kept. */
static const int64_t EXAMINED_MAX_NS = INT64_C(200000000000);

struct selection {
    const struct population *population;
    enum why_criterion criterion;
    int64_t median_ns;
    struct bulk bulk;
    int64_t threshold_ns;
    uint64_t slow_count;
    const struct why_instance *slow;    /* slowest first */
    guint kept;                         /* of those */
    const struct why_instance *warm_up; /* the one among them that came first of all; or NULL */
    bool is_apart;                      /* the cut was made by tiers */
    double tail_ns;                     /* by how much they passed the centre, in all */
    enum precedence precedence;
};

static double tail_ns(const struct selection *selection)
{
    double total_ns = 0;
    for (guint i = 0; i < selection->kept; i++)
        total_ns += (double)MAX(selection->slow[i].duration_ns - selection->bulk.centre_ns, 0);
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

static void select_tail(struct selection *selection)
{
    const GArray *slowest = selection->population->slowest;
    guint count = MIN(count_past(selection->population, TAIL_PERCENTILE), slowest->len);
    int64_t near_ns = duration_at(slowest, count - 1) / 2;
    while (count < MIN(TAIL_WANTED, slowest->len) && duration_at(slowest, count) > near_ns &&
           duration_at(slowest, count) / 3 > selection->median_ns)
        count++;
    select_count(selection, count);
}

/* A first instance that fills caches is explained too, but must not set the scale for the rest. */
static void select_apart(struct selection *selection, const struct scope *scope)
{
    const struct population *population = selection->population;
    const struct why_instance *slowest = selection->slow;
    bool is_warm_up = slowest->start_ns == population->first_ns &&
                      population->count >= WARM_UP_MIN && scope->filter.from_ns == INT64_MIN &&
                      slowest->thread->process->overwritten_events == 0;
    guint count = cut_tiers(&selection->bulk, slowest, population->slowest->len);
    if (is_warm_up && count > 0) {
        guint others = cut_tiers(&selection->bulk, slowest + 1, population->slowest->len - 1);
        selection->warm_up = slowest;
        if (others >= RANKED_MIN &&
            slowest[others].duration_ns - selection->bulk.centre_ns >= WHY_SAMPLE_COST_NS)
            count = MAX(count, others + 1);
    }
    selection->criterion = WHY_TAIL;
    selection->is_apart = count > 0;
    if (selection->is_apart)
        select_count(selection, count);
    else
        select_tail(selection);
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
    selection->slow_count =
        MAX(count, population->count * drawn_over / MAX(population->drawn->len, 1));
}

/* A snapshot knows the budget that was passed, even if the settings changed afterwards. */
static int64_t budget_of(const struct recording *recording, const struct population *population)
{
    for (guint i = 0; i < recording->triggers->len; i++) {
        const struct trigger *trigger = recording->triggers->pdata[i];
        if (trigger->kind == TRIGGER_BUDGET &&
            is_same_program(trigger->process, population->process) &&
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
            select_apart(selection, &why->scope);
    }
}

/* Whether some programs serve requests and this one does not, as a load generator. */
static bool is_client(const struct population *population, const GPtrArray *populations)
{
    bool has_server = false;
    for (guint i = 0; i < populations->len; i++) {
        const struct population *other = populations->pdata[i];
        if (other->subject == SUBJECT_REQUEST &&
            is_same_program(other->process, population->process))
            return false;
        has_server |= other->subject == SUBJECT_REQUEST;
    }
    return has_server;
}

static enum precedence precedence_of(const struct selection *selection,
                                     const GPtrArray *populations)
{
    const struct population *population = selection->population;
    if (selection->kept == 0)
        return PRECEDENCE_NONE_SLOW;
    if (selection->criterion == WHY_BUDGET)
        return PRECEDENCE_BUDGET;
    bool is_long = selection->is_apart || selection->slow->duration_ns / 2 >= selection->median_ns;
    if (population->subject == SUBJECT_REQUEST)
        return is_long ? PRECEDENCE_REQUESTS : PRECEDENCE_EVEN_REQUESTS;
    bool is_ranked = population->drawn->len >= RANKED_MIN;
    if (selection->criterion != WHY_CONTEXT && !(is_ranked && is_long))
        return is_ranked ? PRECEDENCE_EVEN : PRECEDENCE_FEW;
    if (population->subject != SUBJECT_LOOP)
        return PRECEDENCE_OWN;
    return is_client(population, populations) ? PRECEDENCE_EVEN : PRECEDENCE_LOOP;
}

static int compare_selections(const void *left, const void *right)
{
    const struct selection *a = left;
    const struct selection *b = right;
    return (int)b->precedence - (int)a->precedence
               ?: (a->tail_ns < b->tail_ns) - (a->tail_ns > b->tail_ns);
}

/* Returns false once the group is full. What happened in an instance of a folded thread cannot be
 * told from what the others did. */
static bool group_add(struct why_group *group, const struct why_instance *instance, bool is_slow)
{
    if (instance->thread->folded_count)
        return true;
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
    return !is_slow && has_history && instance->duration_ns <= selection->bulk.typical_max_ns;
}

static void add_typical(struct why_group *group, const struct selection *selection,
                        uint64_t context)
{
    const GArray *drawn = selection->population->drawn;
    double all_ns = (double)selection->bulk.centre_ns * drawn->len;
    guint widest_stride = drawn->len / TAIL_WANTED;
    guint stride = 1 + (guint)MIN(2 * all_ns / (double)EXAMINED_MAX_NS, widest_stride);
    for (guint i = stride / 2; i < drawn->len; i += stride) {
        if (is_typical(selection, instance_at(drawn, i), context))
            group_add(group, instance_at(drawn, i), false);
    }
}

static bool has_other_program(const struct recording *recording, const struct process *process)
{
    for (guint i = 0; i < recording->processes->len; i++) {
        if (!is_same_program(recording->processes->pdata[i], process))
            return true;
    }
    return false;
}

static struct why_finding *finding_new(const struct selection *selection, const struct why *why)
{
    const struct population *population = selection->population;
    struct why_finding *finding = g_new(struct why_finding, 1);
    *finding = (struct why_finding){
        .name = population->name,
        .site = population->site,
        .process = population->process,
        .subject = population->subject,
        .is_among_programs = has_other_program(why->recording, population->process),
        .count = population->count,
        .median_ns = selection->median_ns,
        .max_ns = population->max_ns,
        .spread_ns = selection->bulk.spread_ns,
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
        if (!group_add(&finding->slow, &selection->slow[i], true))
            break;
    }
    if (selection->warm_up && !selection->warm_up->thread->folded_count)
        group_instance(&finding->slow, 0)->is_warm_up = true;
    if (selection->kept > 0)
        add_typical(&finding->typical, selection, why->question.context);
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

/* The instances that are apart but below the cut, slowest first. If they are more than were kept
 * among the slowest, they are the drawn ones, each of which stands for `*scale`. */
static GArray *instances_below(const struct selection *upper, double *scale)
{
    const struct population *population = upper->population;
    const GArray *slowest = population->slowest;
    GArray *below = g_array_new(false, false, sizeof(struct why_instance));
    guint left = slowest->len - upper->kept;
    *scale = 1;
    if (slowest->len == population->count ||
        cut_tiers(&upper->bulk, upper->slow + upper->kept, left) < left)
        return g_array_append_vals(below, upper->slow + upper->kept, left);
    *scale = (double)population->count / MAX(population->drawn->len, 1);
    for (guint i = population->drawn->len; i-- > 0 && below->len < slowest->len;) {
        if (duration_at(population->drawn, i) < upper->threshold_ns)
            g_array_append_vals(below, instance_at(population->drawn, i), 1);
    }
    return below;
}

static bool is_all_folded(const struct selection *selection)
{
    for (guint i = 0; i < selection->kept; i++)
        if (!selection->slow[i].thread->folded_count)
            return false;
    return selection->kept > 0;
}

/* What the cut left out may have a cause of its own, which a mean with the rest would bury. */
static void add_lower_tier(struct why *why, const struct selection *upper)
{
    struct selection lower = *upper;
    double scale;
    g_autoptr(GArray) below = instances_below(upper, &scale);
    lower.slow = (struct why_instance *)below->data;
    lower.kept = cut_tiers(&lower.bulk, lower.slow, below->len);
    if (lower.kept == 0 || tail_ns(&lower) * scale * LOWER_TIER_PARTS < upper->tail_ns)
        return;
    lower.slow_count = (uint64_t)(lower.kept * scale);
    lower.threshold_ns = lower.slow[lower.kept - 1].duration_ns;
    lower.warm_up = NULL;
    if (is_all_folded(&lower))
        return;
    struct why_finding *finding = finding_new(&lower, why);
    finding->below_ns = upper->threshold_ns;
    g_ptr_array_add(why->findings, finding);
}

/* Stalls of a lesser subject are news only if the worst one does not already contain them. */
static bool is_worth_adding(const struct selection *selection, const struct selection *worst)
{
    if (selection->precedence < PRECEDENCE_LOOP || selection->criterion == WHY_CONTEXT)
        return false;
    if (selection->precedence == worst->precedence)
        return selection->tail_ns * LESSER_TAIL_PARTS >= worst->tail_ns;
    return worst->precedence != PRECEDENCE_BUDGET && selection->tail_ns >= 2 * worst->tail_ns;
}

static struct selection selection_of(const struct population *population,
                                     const GPtrArray *populations, const struct why *why)
{
    struct selection selection = {.population = population,
                                  .median_ns = drawn_percentile(population, 50),
                                  .bulk = bulk_of(population),
                                  .slow = (struct why_instance *)population->slowest->data};
    select_slow(&selection, why);
    selection.precedence = precedence_of(&selection, populations);
    if (selection.criterion == WHY_CONTEXT) /* the outermost */
        selection.tail_ns = (double)selection.threshold_ns;
    else if (selection.kept > 0)
        selection.tail_ns = tail_ns(&selection);
    else /* none is slow: prefer the longest among names that have a threshold */
        selection.tail_ns = selection.threshold_ns > 0 ? (double)population->max_ns : -1;
    return selection;
}

static bool add_findings(struct why *why, const GPtrArray *populations, GError **error)
{
    g_autofree struct selection *selections = g_new(struct selection, populations->len);
    for (guint i = 0; i < populations->len; i++)
        selections[i] = selection_of(populations->pdata[i], populations, why);
    qsort(selections, populations->len, sizeof *selections, compare_selections);

    if (selections->kept == 0 && selections->criterion == WHY_CONTEXT)
        return fail(error,
                    "no instance has the context %" PRIu64
                    "; `tacho why` without --context lists the slowest with theirs",
                    why->question.context);
    if (selections->threshold_ns == 0 && selections->criterion == WHY_BUDGET)
        return fail(error, "no budget was set for '%s'; use --over TIME instead",
                    selections->population->name);
    if (is_all_folded(selections))
        return fail(error,
                    "the slow instances of '%s' ran in \"%s\", which are too many to tell apart; "
                    "ask again after `tacho cut` to the time around %s",
                    selections->population->name, selections->slow->thread->name,
                    text_duration(selections->slow->start_ns).text);
    for (guint i = 0; i < populations->len && why->findings->len < FINDINGS_MAX; i++) {
        if (i == 0 ||
            (is_worth_adding(&selections[i], selections) && !is_all_folded(&selections[i])))
            g_ptr_array_add(why->findings, finding_new(&selections[i], why));
    }
    if (selections->is_apart)
        add_lower_tier(why, selections);
    return true;
}

bool findings_select(struct recording *recording, struct why *why, GError **error)
{
    g_autoptr(GPtrArray) populations =
        populations_read(recording, &why->scope, &why->question, why->texts, error);
    return populations && add_findings(why, populations, error);
}

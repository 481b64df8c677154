#include "tool/analysis/why/holders.h"

#include "tool/analysis/spans.h"
#include "tool/analysis/why/places.h"
#include "tool/analysis/why/tally.h"
#include "tool/analysis/why/tree.h"

/* On a shared core, work brings a like amount of waiting for it, and says more to the user. */
enum {
    STARVED_TIMES = 3
};

/* Of one cause. */
struct activity {
    struct tally threads;
    double waited_ns; /* for locks */
    struct tree *tree;
    GHashTable *examples; /* a part, by node */
};

struct holders {
    struct recording *recording;
    GHashTable *activities;  /* by answer */
    struct spans *by_thread; /* waits, by the index of their holder; each owned by its activity */
    GHashTable *by_context;  /* of struct spans */
};

static void activity_free(void *pointer)
{
    struct activity *activity = pointer;
    tally_clear(&activity->threads);
    tree_free(activity->tree);
    g_hash_table_destroy(activity->examples);
    g_free(activity);
}

static void spans_free(void *spans)
{
    spans_clear(spans);
    g_free(spans);
}

struct holders *holders_new(struct recording *recording)
{
    struct holders *holders = g_new(struct holders, 1);
    *holders = (struct holders){
        .recording = recording,
        .activities = g_hash_table_new_full(NULL, NULL, NULL, activity_free),
        .by_thread = g_new0(struct spans, recording->threads->len),
        .by_context = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, spans_free),
    };
    return holders;
}

void holders_free(struct holders *holders)
{
    for (guint i = 0; i < holders->recording->threads->len; i++)
        spans_clear(&holders->by_thread[i]);
    g_free(holders->by_thread);
    g_hash_table_destroy(holders->by_context);
    g_hash_table_destroy(holders->activities);
    g_free(holders);
}

static struct activity *activity_of(struct holders *holders, struct why_holder *answer)
{
    struct activity *activity = g_hash_table_lookup(holders->activities, answer);
    if (!activity) {
        activity = g_new0(struct activity, 1);
        activity->tree = tree_new();
        activity->examples = g_hash_table_new_full(NULL, NULL, NULL, g_free);
        g_hash_table_insert(holders->activities, answer, activity);
    }
    return activity;
}

static struct spans *spans_of_context(struct holders *holders, uint64_t *context)
{
    struct spans *spans = g_hash_table_lookup(holders->by_context, context);
    if (!spans)
        g_hash_table_insert(holders->by_context, context, spans = g_new0(struct spans, 1));
    return spans;
}

void holders_add_wait(struct holders *holders, const struct why_part *part,
                      struct why_holder *answer)
{
    bool may_be_for_helper =
        part->instance->context != 0 &&
        (part->kind == WHY_OTHER || part->kind == WHY_PARKED || part->kind == WHY_IO);
    if (!part->holder && !may_be_for_helper)
        return;
    struct activity *activity = activity_of(holders, answer);
    struct span span = {part->start_ns, part->end_ns, (void *)part, activity, 0};
    activity->waited_ns += (double)(part->end_ns - part->start_ns);
    if (part->holder) {
        tally_add(&activity->threads, part->holder, NULL, (double)(part->end_ns - part->start_ns));
        spans_add(&holders->by_thread[part->holder->index], span);
    } else {
        spans_add(spans_of_context(holders, &part->instance->context), span);
    }
}

static void add_to_waits(struct spans *waits, const struct sample_event *sample)
{
    bool is_moment = sample->state == SAMPLE_CPU;
    int64_t end_ns = sample->time_ns + (is_moment ? 0 : (int64_t)sample->weight_ns);
    SPANS_EACH(span, waits, sample->time_ns, end_ns) {
        const struct why_part *wait = span->item;
        const struct thread *waiter = wait->instance->thread;
        if (sample->thread == waiter ||
            (!wait->holder && sample->thread->process != waiter->process))
            continue;
        struct activity *activity = span->owner;
        double time_ns =
            is_moment ? MIN((double)sample->weight_ns, (double)(span->end_ns - span->start_ns))
                      : (double)(MIN(end_ns, span->end_ns) - MAX(sample->time_ns, span->start_ns));
        struct why_part part = part_of_sample(sample);
        part.zone = stack_child_zone(sample->stack, NULL);
        tree_add(activity->tree, &part, (struct weight){.slow_ns = time_ns, .slow_parts = 1});
        struct node *node = tree_find(activity->tree, &part);
        if (!g_hash_table_contains(activity->examples, node))
            g_hash_table_insert(activity->examples, node, g_memdup2(&part, sizeof part));
        if (!wait->holder)
            tally_add(&activity->threads, sample->thread, NULL, time_ns);
    }
}

static void add_sample(void *state, const struct sample_event *sample)
{
    struct holders *holders = state;
    add_to_waits(&holders->by_thread[(sample->carrier ?: sample->thread)->index], sample);
    struct spans *waits = g_hash_table_lookup(holders->by_context, &sample->context);
    if (waits)
        add_to_waits(waits, sample);
}

static const struct why_part *example_under(const struct activity *activity,
                                            const struct node *node)
{
    const struct why_part *example = g_hash_table_lookup(activity->examples, node);
    const struct node *heaviest = node->first_child;
    for (const struct node *child = heaviest; child; child = child->next_sibling)
        heaviest = child->weight.slow_ns > heaviest->weight.slow_ns ? child : heaviest;
    return example || !heaviest ? example : example_under(activity, heaviest);
}

static double rank_ns(const struct tree *tree, enum why_kind kind)
{
    return tree->roots[kind].weight.slow_ns / (kind == WHY_RUNNABLE ? STARVED_TIMES : 1);
}

static void answer_from(void *key, void *value, void *unused)
{
    (void)unused;
    struct why_holder *answer = key;
    const struct activity *activity = value;
    answer->thread = activity->threads.most.key;
    answer->share = MIN(activity->threads.most.time_ns / activity->waited_ns, 1);

    struct tree *tree = activity->tree;
    enum why_kind heaviest = 0;
    double seen_ns = 0;
    for (enum why_kind kind = 0; kind < WHY_KIND_COUNT; kind++) {
        seen_ns += tree->roots[kind].weight.slow_ns;
        heaviest = rank_ns(tree, kind) > rank_ns(tree, heaviest) ? kind : heaviest;
    }
    if (seen_ns == 0)
        return;
    const struct node *focus = node_focus(&tree->roots[heaviest]);
    const struct why_part *example = example_under(activity, focus);
    answer->place = place_of(example, node_stack(focus, example));
    answer->place_share = focus->weight.slow_ns / seen_ns;
}

bool holders_find(struct holders *holders, GError **error)
{
    struct visitor visitor = {.state = holders, .sample = add_sample};
    if (g_hash_table_size(holders->activities) > 0 &&
        !recording_read(holders->recording, &FILTER_ALL, &visitor, error))
        return false;
    g_hash_table_foreach(holders->activities, answer_from, NULL);
    return true;
}

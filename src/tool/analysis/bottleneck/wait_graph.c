/* At any moment a thread waits for at most one other, so the waits form a forest. One sweep through
 * time keeps count of the waiters below each thread, and notes when a root has any. */
#include "tool/analysis/bottleneck/wait_graph.h"

#include "tool/analysis/order.h"

enum {
    SAMPLES_MAX = 500000,
    STRETCHES_MAX = 500000,
    EDGES_MAX = 100000,
    STEPS_MAX = 100000000, /* along chains, in the whole sweep */
    FIRST_LEAST_WEIGHT_NS = 100000
};

/* The part of a link that no earlier one of its waiter covers. */
struct stretch {
    int64_t start_ns;
    int64_t end_ns;
    struct graph_edge *edge;
    bool is_sampled;
    bool delays_work;
};

static guint edge_hash(const void *key)
{
    const struct graph_edge *edge = key;
    guint target = edge->waker ? edge->waker->index : g_str_hash(edge->peer ?: "");
    return (edge->waiter->index * 8191 + target) * 31 + edge->kind;
}

static gboolean edge_equal(const void *left, const void *right)
{
    const struct graph_edge *a = left;
    const struct graph_edge *b = right;
    return a->waiter == b->waiter && a->waker == b->waker && a->kind == b->kind &&
           g_strcmp0(a->peer, b->peer) == 0;
}

struct wait_graph *wait_graph_new(const struct recording *recording, const struct filter *filter)
{
    /* A wait that has not ended can be far older than the history in the rings. */
    int64_t from_ns = recording->duration_ns;
    for (guint i = 0; i < recording->processes->len; i++) {
        const struct process *process = recording->processes->pdata[i];
        from_ns = MIN(from_ns, MAX(process->events_from_ns, process->samples_from_ns));
    }
    from_ns = MAX(MAX(from_ns, 0), filter->from_ns);
    struct wait_graph graph = {
        .recording = recording,
        .from_ns = from_ns,
        .to_ns = MAX(from_ns, MIN(recording->duration_ns, filter->to_ns)),
        .samples = g_array_new(false, false, sizeof(struct graph_sample)),
        .edges = g_ptr_array_new_with_free_func(g_free),
        .awaited = g_new0(GArray *, recording->threads->len + 1),
        .linked = g_new0(GArray *, recording->threads->len + 1),
        .random = g_rand_new_with_seed(1),
        .stretches = g_array_new(false, false, sizeof(struct stretch)),
        .edge_set = g_hash_table_new(edge_hash, edge_equal),
    };
    return g_memdup2(&graph, sizeof graph);
}

void wait_graph_free(struct wait_graph *graph)
{
    for (guint i = 0; i < graph->recording->threads->len; i++) {
        g_clear_pointer(&graph->awaited[i], g_array_unref);
        g_clear_pointer(&graph->linked[i], g_array_unref);
    }
    g_free(graph->awaited);
    g_free(graph->linked);
    g_array_unref(graph->samples);
    g_array_unref(graph->stretches);
    g_hash_table_unref(graph->edge_set);
    g_ptr_array_unref(graph->edges);
    g_rand_free(graph->random);
    g_free(graph);
}

/* Samples. */

/* A sample under the least weight is kept in proportion to its own, so sums stay unbiased. */
static bool is_drawn(struct wait_graph *graph, struct graph_sample *sample)
{
    if (sample->weight_ns >= graph->least_weight_ns)
        return true;
    double chance = (double)sample->weight_ns / (double)graph->least_weight_ns;
    sample->weight_ns = graph->least_weight_ns;
    return g_rand_double(graph->random) < chance;
}

static void thin_samples(struct wait_graph *graph)
{
    struct graph_sample *all = (struct graph_sample *)graph->samples->data;
    while (graph->samples->len > SAMPLES_MAX / 4 * 3 && graph->least_weight_ns < INT64_MAX) {
        graph->least_weight_ns = 2 * graph->least_weight_ns ?: FIRST_LEAST_WEIGHT_NS;
        guint kept = 0;
        for (guint i = 0; i < graph->samples->len; i++) {
            if (is_drawn(graph, &all[i]))
                all[kept++] = all[i];
        }
        g_array_set_size(graph->samples, kept);
    }
}

static enum doing doing_of(const struct sample_event *sample)
{
    static const enum doing BY_WAIT[WAIT_KIND_COUNT] = {[WAIT_LOCK] = DOING_LOCK,
                                                        [WAIT_IO] = DOING_IO,
                                                        [WAIT_SLEEP] = DOING_SLEEP,
                                                        [WAIT_EVENT] = DOING_EVENT,
                                                        [WAIT_OTHER] = DOING_OTHER};
    if (sample->state == SAMPLE_WAIT)
        return BY_WAIT[wait_kind_of(sample)];
    return sample->state == SAMPLE_CPU ? DOING_CPU : DOING_RUNNABLE;
}

void wait_graph_add_sample(struct wait_graph *graph, const struct sample_event *sample)
{
    struct graph_sample kept = {.stack = sample->stack,
                                .start_ns = sample->time_ns,
                                .end_ns = sample->time_ns,
                                .weight_ns = sample->weight_ns,
                                .thread = (sample->carrier ?: sample->thread)->index,
                                .doing = doing_of(sample)};
    if (sample->state != SAMPLE_CPU) {
        if (__builtin_add_overflow(sample->time_ns, sample->weight_ns, &kept.end_ns))
            return;
        kept.start_ns = CLAMP(kept.start_ns, graph->from_ns, graph->to_ns);
        kept.end_ns = CLAMP(kept.end_ns, kept.start_ns, graph->to_ns);
        kept.weight_ns = kept.end_ns - kept.start_ns;
        const char *call = sample->call ?: "";
        kept.is_for_input = kept.doing == DOING_EVENT || g_str_has_prefix(call, "read") ||
                            g_str_has_prefix(call, "recv");
    }
    if (graph->samples->len == SAMPLES_MAX)
        thin_samples(graph);
    if (kept.weight_ns > 0 && graph->samples->len < SAMPLES_MAX && is_drawn(graph, &kept))
        g_array_append_val(graph->samples, kept);
}

/* The first of `times` that ends after `time_ns`. */
static guint first_after(const GArray *times, int64_t time_ns)
{
    guint first = 0;
    for (guint end = times->len; first < end;) {
        guint middle = first + (end - first) / 2;
        if (g_array_index(times, struct awaited, middle).end_ns <= time_ns)
            first = middle + 1;
        else
            end = middle;
    }
    return first;
}

static uint64_t weight_within(const struct graph_sample *sample, int64_t start_ns, int64_t end_ns)
{
    if (sample->end_ns == sample->start_ns)
        return sample->weight_ns;
    int64_t shared_ns = MIN(sample->end_ns, end_ns) - MAX(sample->start_ns, start_ns);
    return (unsigned __int128)sample->weight_ns * (uint64_t)shared_ns /
           (uint64_t)(sample->end_ns - sample->start_ns);
}

void graph_sample_overlap(const struct graph_sample *sample, const GArray *times,
                          uint64_t weight_ns[2])
{
    weight_ns[0] = weight_ns[1] = 0;
    for (guint i = times ? first_after(times, sample->start_ns) : 0; times && i < times->len; i++) {
        const struct awaited *time = &g_array_index(times, struct awaited, i);
        if (time->start_ns > sample->end_ns)
            break;
        weight_ns[time->delays_work] += weight_within(sample, time->start_ns, time->end_ns);
    }
}

/* Links. */

void wait_graph_add_link(struct wait_graph *graph, const struct link *link)
{
    /* Whoever had the CPU owed the waiter nothing, and an event loop that waits on behalf of one
     * request is free for any other. */
    if (link->kind == LINK_PREEMPTION || link->kind == LINK_STOP || link->waiter_request.is_known ||
        link->waker == link->waiter)
        return;
    struct graph_edge key = {link->waiter, link->waker, link->waker ? NULL : link->peer,
                             .kind = link->kind};
    struct stretch stretch = {MAX(link->start_ns, graph->from_ns), MIN(link->end_ns, graph->to_ns),
                              .edge = g_hash_table_lookup(graph->edge_set, &key)};
    if (stretch.start_ns >= stretch.end_ns)
        return;
    if (graph->stretches->len == STRETCHES_MAX ||
        (!stretch.edge && graph->edges->len == EDGES_MAX)) {
        graph->is_cut_short = true;
        return;
    }
    if (!stretch.edge) {
        g_ptr_array_add(graph->edges, stretch.edge = g_memdup2(&key, sizeof key));
        g_hash_table_add(graph->edge_set, stretch.edge);
    }
    g_array_append_val(graph->stretches, stretch);
}

static int order_times(int64_t a_ns, int64_t b_ns)
{
    return (a_ns > b_ns) - (a_ns < b_ns);
}

static int compare_starts(const void *left, const void *right)
{
    return order_times(((const struct stretch *)left)->start_ns,
                       ((const struct stretch *)right)->start_ns);
}

static int compare_waiters(const void *left, const void *right)
{
    const struct stretch *a = left;
    const struct stretch *b = right;
    return order_ascending(a->edge->waiter->index, b->edge->waiter->index)
               ?: compare_starts(a, b) ?: order_ascending(!a->edge->waker, !b->edge->waker);
}

static void times_append(GArray **times, struct awaited time)
{
    *times = *times ?: g_array_new(false, false, sizeof time);
    g_array_append_val(*times, time);
}

/* Leaves each waiter's stretches together, apart, and in the order of its `linked`. */
static void separate_stretches(struct wait_graph *graph)
{
    g_array_sort(graph->stretches, compare_waiters);
    struct stretch *all = (struct stretch *)graph->stretches->data;
    guint kept = 0;
    for (guint i = 0; i < graph->stretches->len; i++) {
        struct stretch next = all[i];
        if (kept > 0 && all[kept - 1].edge->waiter == next.edge->waiter)
            next.start_ns = MAX(next.start_ns, all[kept - 1].end_ns);
        if (next.start_ns >= next.end_ns)
            continue;
        all[kept++] = next;
        next.edge->count++;
        next.edge->total_ns += next.end_ns - next.start_ns;
        times_append(&graph->linked[next.edge->waiter->index],
                     (struct awaited){next.start_ns, next.end_ns, false});
    }
    g_array_set_size(graph->stretches, kept);
}

/* Boyer and Moore's majority vote, with weights. */
static void vote(struct graph_edge *edge, const struct stack *stack, uint64_t weight_ns)
{
    if (stack == edge->stack) {
        edge->lead_ns += weight_ns;
    } else if (weight_ns > edge->lead_ns) {
        edge->stack = stack;
        edge->lead_ns = weight_ns - edge->lead_ns;
    } else {
        edge->lead_ns -= weight_ns;
    }
}

/* A link does not say where its waiter was; a sample that covers its middle does. */
static void describe_stretches(const struct graph_sample *sample, struct stretch *stretches,
                               const GArray *linked)
{
    for (guint i = first_after(linked, sample->start_ns); i < linked->len; i++) {
        struct stretch *stretch = &stretches[i];
        int64_t length_ns = stretch->end_ns - stretch->start_ns;
        int64_t middle_ns = stretch->start_ns + length_ns / 2;
        if (middle_ns >= sample->end_ns)
            break;
        if (middle_ns < sample->start_ns || stretch->is_sampled)
            continue;
        stretch->is_sampled = true;
        stretch->delays_work = !sample->is_idle && !sample->is_for_input;
        stretch->edge->sampled_ns += length_ns;
        stretch->edge->idle_ns += sample->is_idle ? length_ns : 0;
        stretch->edge->starved_ns += stretch->delays_work ? 0 : length_ns;
        vote(stretch->edge, sample->stack, length_ns);
    }
}

static int compare_samples(const void *left, const void *right)
{
    return order_ascending(((const struct graph_sample *)left)->thread,
                           ((const struct graph_sample *)right)->thread);
}

static void describe_waits(struct wait_graph *graph, const struct wall *wall)
{
    g_array_sort(graph->samples, compare_samples);
    struct stretch *all = (struct stretch *)graph->stretches->data;
    guint first = 0;
    for (guint i = 0; i < graph->samples->len; i++) {
        struct graph_sample *sample = &g_array_index(graph->samples, struct graph_sample, i);
        /* What has no stack may be the remainder of any of the thread's waits. */
        if (sample->doing <= DOING_RUNNABLE || sample->stack->frame->function->kind == FUNCTION_CUT)
            continue;
        sample->is_idle = sample->doing != DOING_LOCK && wall_is_idle(wall, sample->stack);
        while (first < graph->stretches->len && all[first].edge->waiter->index < sample->thread)
            first++;
        if (graph->linked[sample->thread])
            describe_stretches(sample, all + first, graph->linked[sample->thread]);
    }
    for (guint i = 0; i < graph->stretches->len; i++) {
        const struct graph_edge *edge = all[i].edge;
        if (edge->kind == LINK_LOCK || edge->kind == LINK_FILE_LOCK)
            all[i].delays_work = true;
        else if (edge->kind == LINK_EXIT && edge->waiter->is_main)
            all[i].delays_work = false;
        else if (!all[i].is_sampled)
            all[i].delays_work = edge->starved_ns < edge->sampled_ns / 2;
    }
}

/* The sweep. */

struct node {
    const struct stretch *out; /* by which it waits; NULL for a root */
    int waiters;               /* directly or not */
    int delayed;               /* of those, the ones whose work is held up */
    int64_t since_ns;
};

struct sweep {
    struct wait_graph *graph;
    struct node *nodes;
    int64_t now_ns;
    uint64_t steps;
};

static struct node *node_awaited(struct sweep *sweep, const struct stretch *stretch)
{
    sweep->steps++;
    return stretch ? &sweep->nodes[stretch->edge->waker->index] : NULL;
}

/* Call before the node changes. */
static void node_settle(struct sweep *sweep, struct node *node)
{
    if (!node->out && node->waiters > 0 && node->since_ns < sweep->now_ns)
        times_append(&sweep->graph->awaited[node - sweep->nodes],
                     (struct awaited){node->since_ns, sweep->now_ns, node->delayed > 0});
    node->since_ns = sweep->now_ns;
}

/* Joins a waiter's tree to its waker's for a `sign` of 1, and parts them for -1. */
static void graft(struct sweep *sweep, const struct stretch *stretch, int sign)
{
    struct node *waiter = &sweep->nodes[stretch->edge->waiter->index];
    node_settle(sweep, waiter);
    waiter->out = sign > 0 ? stretch : NULL;
    for (struct node *at = node_awaited(sweep, stretch); at; at = node_awaited(sweep, at->out)) {
        node_settle(sweep, at);
        at->waiters += sign * (waiter->waiters + 1);
        at->delayed += sign * (waiter->delayed + stretch->delays_work);
    }
}

/* A thread that has been woken seems to wait until it runs, and by then its waker may be waiting
 * for it. Of the waits in such a cycle, the one that ends first is over. */
static void begin_stretch(struct sweep *sweep, const struct stretch *stretch)
{
    const struct node *waiter = &sweep->nodes[stretch->edge->waiter->index];
    const struct stretch *first = stretch;
    const struct node *at = node_awaited(sweep, stretch);
    for (; at->out; at = node_awaited(sweep, at->out))
        first = at->out->end_ns < first->end_ns ? at->out : first;
    if (at == waiter && first == stretch)
        return;
    if (at == waiter)
        graft(sweep, first, -1);
    graft(sweep, stretch, 1);
}

static int compare_ends(const void *left, const void *right)
{
    return order_times((*(const struct stretch *const *)left)->end_ns,
                       (*(const struct stretch *const *)right)->end_ns);
}

static void sweep_stretches(struct wait_graph *graph)
{
    g_array_sort(graph->stretches, compare_starts);
    struct stretch *all = (struct stretch *)graph->stretches->data;
    g_autoptr(GPtrArray) by_end = g_ptr_array_sized_new(graph->stretches->len);
    for (guint i = 0; i < graph->stretches->len; i++)
        g_ptr_array_add(by_end, &all[i]);
    g_ptr_array_sort(by_end, compare_ends);

    g_autofree struct node *nodes = g_new0(struct node, graph->recording->threads->len + 1);
    struct sweep sweep = {.graph = graph, .nodes = nodes};
    for (guint begun = 0, ended = 0; ended < by_end->len && sweep.steps < STEPS_MAX;) {
        const struct stretch *ending = by_end->pdata[ended];
        if (begun < by_end->len && all[begun].start_ns < ending->end_ns) {
            sweep.now_ns = all[begun].start_ns;
            if (all[begun].edge->waker)
                begin_stretch(&sweep, &all[begun]);
            begun++;
        } else {
            sweep.now_ns = ending->end_ns;
            if (nodes[ending->edge->waiter->index].out == ending)
                graft(&sweep, ending, -1);
            ended++;
        }
    }
    graph->is_cut_short |= sweep.steps >= STEPS_MAX;
}

void wait_graph_finish(struct wait_graph *graph, const struct wall *wall)
{
    separate_stretches(graph);
    describe_waits(graph, wall);
    sweep_stretches(graph);
}

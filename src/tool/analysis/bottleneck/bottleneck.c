/* Weighs each thread by the elapsed time for which it was awaited, so that a hundred parked workers
 * count no more than one. Time in which work was held up counts twice. */
#include "tool/analysis/bottleneck/bottleneck.h"

#include "tool/analysis/bottleneck/pools.h"
#include "tool/analysis/order.h"

enum {
    KNOTS_MAX = 3,
    HANDOFFS_MIN = 5,
    STAGES_MAX = 8, /* a larger pool is not taken for the stages of a pipeline */

    /* Of the elapsed time. */
    AWAITED_PERCENT = 50,
    DELAYING_PERCENT = 20,
    NOTABLE_PERCENT = 10,
    MUTUAL_PERCENT = 3,
    FEEDING_PERCENT = 30,
    SATURATED_PERCENT = 75,
};

struct load {
    uint64_t work_ns;     /* neither idle nor waiting for another thread */
    uint64_t busy_ns;     /* of that, not in I/O, which may be a wait for a thread after all */
    uint64_t linked_ns;   /* waiting for another */
    uint64_t parked_ns;   /* idle, until it is not known who woke it */
    uint64_t sampled_ns;  /* while it was awaited */
    uint64_t awaited_ns;  /* of that, at work */
    uint64_t delaying_ns; /* of that */
    bool is_midstream;
};

struct search {
    const struct wait_graph *graph;
    struct bottleneck *result;
    guint thread_count;
    const struct function **routines;

    /* By thread index. A partition gives the index of one member for all of a party. */
    struct load *loads;
    guint *pools;
    guint *knots;
};

static uint64_t share_ns(const struct search *search, unsigned percent)
{
    return MAX(search->result->elapsed_ns / 100 * percent, 1);
}

static uint64_t load_weight(const struct load *load)
{
    return load->awaited_ns + load->delaying_ns;
}

/* A timer feeds one kind of waiter. A thread for which two kinds wait, time and again, is a stage
 * between them, and its sleeps are its work. */
static void find_midstream(struct search *search)
{
    g_autofree const struct graph_edge **firsts =
        g_new0(const struct graph_edge *, search->thread_count + 1);
    for (guint i = 0; i < search->graph->edges->len; i++) {
        const struct graph_edge *edge = search->graph->edges->pdata[i];
        if (!edge->waker || !edge->stack || edge->count < HANDOFFS_MIN ||
            edge->total_ns < share_ns(search, FEEDING_PERCENT))
            continue;
        const struct graph_edge **first = &firsts[edge->waker->index];
        *first = *first ?: edge;
        search->loads[edge->waker->index].is_midstream |= (*first)->stack != edge->stack;
    }
}

/* The part of a sample that is work for which others wait, split as by graph_sample_overlap(). A
 * sleep that seems idle is not, if work is held up behind it. */
static void awaited_work(const struct search *search, const struct graph_sample *sample,
                         uint64_t weight_ns[2])
{
    graph_sample_overlap(sample, search->graph->awaited[sample->thread], weight_ns);
    if (sample->doing == DOING_SLEEP && search->loads[sample->thread].is_midstream)
        return;
    if (sample->is_idle || sample->doing >= DOING_LOCK)
        weight_ns[0] = 0;
    if (sample->doing >= DOING_LOCK || (sample->is_idle && sample->doing != DOING_SLEEP))
        weight_ns[1] = 0;
}

static void measure_loads(struct search *search)
{
    const struct wait_graph *graph = search->graph;
    struct occupation_tally unlinked = {0};
    for (guint i = 0; i < graph->samples->len; i++) {
        const struct graph_sample *sample = &g_array_index(graph->samples, struct graph_sample, i);
        struct load *load = &search->loads[sample->thread];
        uint64_t part_ns[2];
        graph_sample_overlap(sample, graph->awaited[sample->thread], part_ns);
        load->sampled_ns += part_ns[0] + part_ns[1];
        awaited_work(search, sample, part_ns);
        load->awaited_ns += part_ns[0] + part_ns[1];
        load->delaying_ns += part_ns[1];

        graph_sample_overlap(sample, graph->linked[sample->thread], part_ns);
        uint64_t linked_ns = MIN(part_ns[0], sample->weight_ns);
        uint64_t rest_ns = sample->is_idle ? 0 : sample->weight_ns - linked_ns;
        load->parked_ns +=
            sample->is_idle && sample->doing == DOING_OTHER ? sample->weight_ns - linked_ns : 0;
        load->busy_ns +=
            sample->doing <= DOING_RUNNABLE || sample->doing == DOING_SLEEP ? rest_ns : 0;
        load->linked_ns += linked_ns;
        load->work_ns += sample->doing < DOING_LOCK ? rest_ns : 0;
        if (sample->doing > DOING_RUNNABLE && sample->doing != DOING_SLEEP) {
            search->result->waiting_ns += linked_ns + rest_ns;
            search->result->linked_ns += linked_ns;
            occupation_add(&unlinked, sample, rest_ns);
        }
    }
    struct occupation ranked[DOING_COUNT];
    occupations_rank(&unlinked, ranked);
    search->result->unlinked = ranked[0];
}

/* Parties. */

static guint root_of(guint *partition, guint index)
{
    while (partition[index] != index)
        index = partition[index] = partition[partition[index]];
    return index;
}

static bool is_lock(enum link_kind kind)
{
    return kind == LINK_LOCK || kind == LINK_FILE_LOCK;
}

static void *pair_key(guint a, guint b)
{
    /* The direct hash keeps only the low half, so that half has both numbers. */
    return GSIZE_TO_POINTER((gsize)a << 32 | (b ^ a << 14));
}

/* Pools that wait for each other's locks are one knot. */
static void join_rivals(struct search *search)
{
    const GPtrArray *edges = search->graph->edges;
    g_autoptr(GHashTable) totals = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < edges->len; i++) {
        const struct graph_edge *edge = edges->pdata[i];
        if (!edge->waker || !is_lock(edge->kind))
            continue;
        guint a = search->pools[edge->waiter->index];
        guint b = search->pools[edge->waker->index];
        gsize forth =
            GPOINTER_TO_SIZE(g_hash_table_lookup(totals, pair_key(a, b))) + edge->total_ns;
        gsize back = GPOINTER_TO_SIZE(g_hash_table_lookup(totals, pair_key(b, a)));
        g_hash_table_insert(totals, pair_key(a, b), GSIZE_TO_POINTER(forth));
        if (MIN(forth, back) >= share_ns(search, MUTUAL_PERCENT))
            search->knots[root_of(search->knots, a)] = root_of(search->knots, b);
    }
    for (guint i = 0; i < search->thread_count; i++)
        search->knots[i] = root_of(search->knots, i);
}

struct membership {
    guint count;
    guint heaviest;
    guint other; /* any but the heaviest */
    uint64_t weight_ns;
    uint64_t handing_ns; /* that members waited for each other, except for locks */
};

/* A member that most of the waiting is for stands alone. If the members also hand work to each
 * other, they are stages and not a pool. */
static void single_out(const struct search *search, guint *partition)
{
    g_autofree struct membership *all = g_new0(struct membership, search->thread_count + 1);
    for (guint i = 0; i < search->thread_count; i++) {
        struct membership *members = &all[partition[i]];
        uint64_t weight_ns = load_weight(&search->loads[i]);
        bool leads =
            !members->count++ || weight_ns > load_weight(&search->loads[members->heaviest]);
        members->other = leads ? members->heaviest : i;
        members->heaviest = leads ? i : members->heaviest;
        members->weight_ns += weight_ns;
    }
    for (guint i = 0; i < search->graph->edges->len; i++) {
        const struct graph_edge *edge = search->graph->edges->pdata[i];
        guint party = partition[edge->waiter->index];
        if (edge->waker && !is_lock(edge->kind) && party == partition[edge->waker->index])
            all[party].handing_ns += edge->total_ns;
    }
    for (guint i = 0; i < search->thread_count; i++) {
        const struct membership *members = &all[partition[i]];
        uint64_t most_ns = load_weight(&search->loads[members->heaviest]);
        if (most_ns < share_ns(search, NOTABLE_PERCENT) ||
            most_ns < members->weight_ns - members->weight_ns / (members->count > 2 ? 3 : 5))
            continue;
        bool are_stages = members->count <= STAGES_MAX &&
                          members->handing_ns >= share_ns(search, NOTABLE_PERCENT);
        partition[i] = i == members->heaviest || are_stages ? i : members->other;
    }
}

static void party_free(void *pointer)
{
    struct party *party = pointer;
    g_ptr_array_unref(party->threads);
    g_free(party->label);
    g_free(party);
}

/* Returns each thread's party, by its index. */
static struct party **parties_new(const struct search *search, const guint *partition)
{
    struct party **parties = g_new0(struct party *, search->thread_count + 1);
    for (guint i = 0; i < search->thread_count; i++) {
        struct party **party = &parties[partition[i]];
        if (!*party) {
            *party = g_memdup2(&(struct party){.threads = g_ptr_array_new()}, sizeof **party);
            g_ptr_array_add(search->result->parties, *party);
        }
        g_ptr_array_add((*party)->threads, search->graph->recording->threads->pdata[i]);
        parties[i] = *party;
    }
    for (guint i = 0; i < search->thread_count; i++)
        parties[i]->label =
            parties[i]->label ?: threads_label(parties[i]->threads, search->routines);
    return parties;
}

/* Who waits for whom. */

static guint wait_hash(const void *key)
{
    const struct party_wait *wait = key;
    return (g_direct_hash(wait->waiter) * 8191 + g_direct_hash(wait->waker)) * 31 + wait->kind +
           g_str_hash(wait->peer ?: "");
}

static gboolean wait_equal(const void *left, const void *right)
{
    const struct party_wait *a = left;
    const struct party_wait *b = right;
    return a->waiter == b->waiter && a->waker == b->waker && a->kind == b->kind &&
           a->is_idle == b->is_idle && g_strcmp0(a->peer, b->peer) == 0;
}

static int compare_edges(const void *left, const void *right)
{
    return order_descending((*(const struct graph_edge *const *)left)->total_ns,
                            (*(const struct graph_edge *const *)right)->total_ns);
}

static int compare_waits(const void *left, const void *right)
{
    const struct party_wait *a = *(const struct party_wait *const *)left;
    const struct party_wait *b = *(const struct party_wait *const *)right;
    return order_ascending(a->is_idle, b->is_idle) ?: order_descending(a->total_ns, b->total_ns);
}

static void list_waits(const struct search *search)
{
    g_autofree struct party **parties = parties_new(search, search->pools);
    g_autoptr(GHashTable) known = g_hash_table_new(wait_hash, wait_equal);
    g_autoptr(GPtrArray) edges = g_ptr_array_new();
    g_ptr_array_extend(edges, search->graph->edges, NULL, NULL);
    g_ptr_array_sort(edges, compare_edges);
    for (guint i = 0; i < edges->len; i++) {
        const struct graph_edge *edge = edges->pdata[i];
        struct party_wait key = {.waiter = parties[edge->waiter->index],
                                 .waker = edge->waker ? parties[edge->waker->index] : NULL,
                                 .peer = edge->peer,
                                 .kind = edge->kind,
                                 .is_idle =
                                     !is_lock(edge->kind) && edge->idle_ns > edge->sampled_ns / 2};
        /* A wait that no sample met is too short to tell of. */
        if (edge->sampled_ns == 0 && edge->total_ns < share_ns(search, 1))
            continue;
        struct party_wait *wait = g_hash_table_lookup(known, &key);
        if (!wait) {
            g_hash_table_add(known, wait = g_memdup2(&key, sizeof key));
            g_ptr_array_add(search->result->waits, wait);
        }
        wait->total_ns += edge->total_ns;
        wait->stack = wait->stack ?: edge->stack;
    }
    g_ptr_array_sort(search->result->waits, compare_waits);
}

/* Knots. */

static int compare_times(const void *left, const void *right)
{
    int64_t a_ns = ((const struct awaited *)left)->start_ns;
    int64_t b_ns = ((const struct awaited *)right)->start_ns;
    return (a_ns > b_ns) - (a_ns < b_ns);
}

/* Members can be awaited at once, so their time is scaled to the elapsed time that it covers. */
static struct knot knot_of(const struct search *search, const struct party *party)
{
    g_autoptr(GArray) times = g_array_new(false, false, sizeof(struct awaited));
    struct load sum = {0};
    for (guint i = 0; i < party->threads->len; i++) {
        guint index = ((const struct thread *)party->threads->pdata[i])->index;
        const GArray *own = search->graph->awaited[index];
        if (own)
            g_array_append_vals(times, own->data, own->len);
        sum.sampled_ns += search->loads[index].sampled_ns;
        sum.awaited_ns += search->loads[index].awaited_ns;
        sum.delaying_ns += search->loads[index].delaying_ns;
    }
    g_array_sort(times, compare_times);
    uint64_t covered_ns = 0;
    int64_t end_ns = 0;
    for (guint i = 0; i < times->len; i++) {
        const struct awaited *time = &g_array_index(times, struct awaited, i);
        covered_ns += MAX(time->end_ns, end_ns) - MAX(time->start_ns, end_ns);
        end_ns = MAX(time->end_ns, end_ns);
    }
    uint64_t whole_ns = MAX(MAX(sum.sampled_ns, covered_ns), 1);
    return (struct knot){.party = party,
                         .awaited_ns = (unsigned __int128)sum.awaited_ns * covered_ns / whole_ns,
                         .delaying_ns = (unsigned __int128)sum.delaying_ns * covered_ns / whole_ns};
}

static void describe_knot(const struct search *search, struct knot *knot,
                          struct party *const *parties)
{
    const GArray *samples = search->graph->samples;
    struct occupation_tally tally = {0};
    for (guint i = 0; i < samples->len; i++) {
        const struct graph_sample *sample = &g_array_index(samples, struct graph_sample, i);
        uint64_t part_ns[2];
        if (parties[sample->thread] != knot->party)
            continue;
        awaited_work(search, sample, part_ns);
        occupation_add(&tally, sample, part_ns[0] + part_ns[1]);
    }
    occupations_rank(&tally, knot->occupations);

    const GPtrArray *waits = search->result->waits;
    for (guint i = 0; i < waits->len; i++) {
        const struct party_wait *wait = waits->pdata[i];
        const struct thread *waker = wait->waker ? wait->waker->threads->pdata[0] : NULL;
        if (waker && parties[waker->index] == knot->party &&
            (!knot->through || wait->total_ns / 8 > knot->through->total_ns))
            knot->through = wait;
    }
}

static int compare_knots(const void *left, const void *right)
{
    const struct knot *a = left;
    const struct knot *b = right;
    return order_descending(a->awaited_ns + a->delaying_ns, b->awaited_ns + b->delaying_ns);
}

static bool is_only_joined(const struct knot *knot)
{
    return knot->through && knot->through->kind == LINK_EXIT;
}

static void list_knots(const struct search *search, struct party *const *parties)
{
    GArray *knots = search->result->knots;
    for (guint i = 0; i < search->thread_count; i++) {
        if (search->knots[i] != i)
            continue;
        struct knot knot = knot_of(search, parties[i]);
        if (knot.awaited_ns >= share_ns(search, NOTABLE_PERCENT))
            g_array_append_val(knots, knot);
    }
    g_array_sort(knots, compare_knots);
    g_array_set_size(knots, MIN(knots->len, KNOTS_MAX));
    for (guint i = 0; i < knots->len; i++)
        describe_knot(search, &g_array_index(knots, struct knot, i), parties);
    /* A join is for whichever thread comes first in the code, so any other wait says more. */
    for (guint i = knots->len; i-- > 0 && knots->len > 1;) {
        const struct knot *knot = &g_array_index(knots, struct knot, i);
        if (is_only_joined(knot) && knot->delaying_ns < share_ns(search, NOTABLE_PERCENT))
            g_array_remove_index(knots, i);
    }
}

/* Threads that have nothing to do wait for whoever wakes them next. That makes a bottleneck only
 * of one who is busy most of the time, and not just one of several who work on their own. */
static bool is_bottleneck(const struct search *search, const struct knot *knot,
                          struct party *const *parties)
{
    if (knot->delaying_ns >= share_ns(search, DELAYING_PERCENT))
        return true;
    if (knot->awaited_ns < share_ns(search, AWAITED_PERCENT) || !knot->through ||
        (is_only_joined(knot) && knot->party->threads->len > 1))
        return false;
    for (guint i = 0; i < search->thread_count; i++) {
        if (parties[i] != knot->party &&
            search->loads[i].linked_ns < share_ns(search, MUTUAL_PERCENT) &&
            search->loads[i].busy_ns >= share_ns(search, SATURATED_PERCENT))
            return false;
    }
    return true;
}

/* Whether a thread that does work may be short of it for want of another's. */
static bool may_starve(const struct search *search)
{
    for (guint i = 0; i < search->thread_count; i++) {
        const struct load *load = &search->loads[i];
        const struct thread *thread = search->graph->recording->threads->pdata[i];
        if (!thread->is_main && load->work_ns >= share_ns(search, MUTUAL_PERCENT) &&
            load->parked_ns >= share_ns(search, DELAYING_PERCENT))
            return true;
    }
    return false;
}

static enum bottleneck_verdict judge(const struct search *search, struct party *const *parties)
{
    const struct bottleneck *result = search->result;
    const struct knot *knot = result->knots->len > 0 ? (struct knot *)result->knots->data : NULL;
    /* If only a join has a link, the waits that have none may tell another story. */
    bool is_obscure = result->waiting_ns - result->linked_ns >= share_ns(search, DELAYING_PERCENT);
    if (knot && is_bottleneck(search, knot, parties) && !(is_obscure && is_only_joined(knot)))
        return BOTTLENECK_FOUND;
    if (result->unlinked.doing == DOING_LOCK &&
        result->unlinked.total_ns >= share_ns(search, AWAITED_PERCENT))
        return BOTTLENECK_LOCK;
    if (is_obscure || result->is_cut_short)
        return BOTTLENECK_UNKNOWN;
    uint64_t work_ns = 0;
    for (guint i = 0; i < search->thread_count; i++)
        work_ns += search->loads[i].work_ns;
    if (work_ns < share_ns(search, DELAYING_PERCENT))
        return BOTTLENECK_IDLE;
    return may_starve(search) ? BOTTLENECK_UNKNOWN : BOTTLENECK_NONE;
}

static void find_busiest(const struct search *search)
{
    guint busiest = 0;
    for (guint i = 0; i < search->thread_count; i++)
        busiest = search->loads[i].busy_ns > search->loads[busiest].busy_ns ? i : busiest;
    if (search->loads[busiest].busy_ns < share_ns(search, AWAITED_PERCENT))
        return;
    const GArray *samples = search->graph->samples;
    struct occupation_tally tally = {0};
    for (guint i = 0; i < samples->len; i++) {
        const struct graph_sample *sample = &g_array_index(samples, struct graph_sample, i);
        if (sample->thread == busiest)
            occupation_add(&tally, sample, sample->weight_ns);
    }
    occupations_rank(&tally, search->result->busiest_occupations);
    g_autoptr(GPtrArray) one = g_ptr_array_new();
    g_ptr_array_add(one, search->graph->recording->threads->pdata[busiest]);
    search->result->busiest = threads_label(one, search->routines);
}

struct bottleneck *bottleneck_find(const struct wait_graph *graph)
{
    struct bottleneck *result = g_new(struct bottleneck, 1);
    *result = (struct bottleneck){.elapsed_ns = graph->to_ns - graph->from_ns,
                                  .knots = g_array_new(false, false, sizeof(struct knot)),
                                  .waits = g_ptr_array_new_with_free_func(g_free),
                                  .is_cut_short = graph->is_cut_short,
                                  .parties = g_ptr_array_new_with_free_func(party_free)};
    guint count = graph->recording->threads->len;
    g_autofree const struct function **routines = start_routines_find(graph);
    g_autofree struct load *loads = g_new0(struct load, count + 1);
    g_autofree guint *pools = pools_find(graph->recording, routines);
    g_autofree guint *knots = g_memdup2(pools, (count + 1) * sizeof *pools);
    struct search search = {graph, result, count, routines, loads, pools, knots};
    find_midstream(&search);
    measure_loads(&search);
    join_rivals(&search);
    single_out(&search, pools);
    single_out(&search, knots);
    list_waits(&search);
    g_autofree struct party **parties = parties_new(&search, knots);
    list_knots(&search, parties);
    result->verdict = judge(&search, parties);
    if (result->verdict == BOTTLENECK_UNKNOWN)
        find_busiest(&search);
    return result;
}

void bottleneck_tell_wall(const struct bottleneck *bottleneck, struct wall *wall)
{
    const struct knot *knot = (const struct knot *)bottleneck->knots->data;
    for (int i = 0; bottleneck->verdict == BOTTLENECK_FOUND && i < DOING_COUNT; i++) {
        const struct occupation *occupation = &knot->occupations[i];
        if (occupation->doing == DOING_SLEEP && occupation->stack &&
            occupation->total_ns > knot->awaited_ns / 4) {
            wall_settle(wall, occupation->stack, false);
            wall_find_idle(wall);
        }
    }
}

void bottleneck_free(struct bottleneck *bottleneck)
{
    g_array_unref(bottleneck->knots);
    g_ptr_array_unref(bottleneck->waits);
    g_ptr_array_unref(bottleneck->parties);
    g_free(bottleneck->busiest);
    g_free(bottleneck);
}

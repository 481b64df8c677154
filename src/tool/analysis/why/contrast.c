/* A stack must stand out against two references. Typical instances show what goes with any request,
 * but are often too brief to have samples. The rest of the run shows what goes on anyway. */
#include "tool/analysis/why/contrast.h"

#include "tool/analysis/frames.h"
#include "tool/analysis/tally.h"
#include "tool/analysis/why/tree.h"
#include "tool/util/each.h"
#include "tool/util/short_names.h"

static const double MIN_SHARE = 0.25;    /* of the slow time */
static const double MIN_FEW_SHARE = 0.6; /* the same, with few windows */
static const double TYPICAL_RATIO = 4;   /* of that share to the share of typical time */
static const double BASELINE_RATIO = 2;  /* and to that of the rest of the run */
/* The same, if that is all there is. A thread that shares a core doubles its share when the other
 * sleeps. */
static const double LONE_BASELINE_RATIO = 3;
static const double LEAST_RATIO = 1.3; /* the same, if all else is strong */
static const double MIN_SAMPLES = 3;
static const double MEASURED_SAMPLES = 6;
static const double STRETCH_MAX = 8;
static const double COINCIDENCE_LIMIT = 0.005;
static const double SAMPLES_LIMIT = 0.02;
static const double WAIT_DISCOUNT = 3; /* a thread that waits is less often to blame */

enum {
    FEW_WINDOWS = 8,
    TELLING_FRAMES = 4,
    STEPS_MAX = 20000000,
};

/* The baseline. */

struct stack_time {
    struct why_part part;
    double time_ns;
};

/* A long call is both timed and sampled, so those are kept apart. */
enum {
    TIMES_OF_CALLS = SAMPLE_WAIT + SAMPLE_RUNNABLE + 1,
    TIMES_COUNT
};

struct baseline {
    int64_t from_ns;
    int64_t to_ns;
    GStringChunk *texts;
    GHashTable *times[TIMES_COUNT]; /* by sample state; of struct stack_time, by stack */
};

struct baseline *baseline_new(int64_t from_ns, int64_t to_ns, GStringChunk *texts)
{
    struct baseline baseline = {from_ns, to_ns, .texts = texts};
    for (int i = 0; i < TIMES_COUNT; i++)
        baseline.times[i] = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    return g_memdup2(&baseline, sizeof baseline);
}

void baseline_free(struct baseline *baseline)
{
    for (int i = 0; i < TIMES_COUNT; i++)
        g_hash_table_destroy(baseline->times[i]);
    g_free(baseline);
}

static double baseline_overlap_ns(const struct baseline *baseline, int64_t from_ns, int64_t to_ns)
{
    return (double)MIN(to_ns, baseline->to_ns) - (double)MAX(from_ns, baseline->from_ns);
}

static struct stack_time *stack_time_new(GHashTable *times, const struct stack *stack,
                                         struct why_part part)
{
    struct stack_time *time = g_memdup2(&(struct stack_time){.part = part}, sizeof *time);
    g_hash_table_insert(times, (void *)stack, time);
    return time;
}

void baseline_add_marker(struct baseline *baseline, const struct marker_event *marker)
{
    double time_ns =
        baseline_overlap_ns(baseline, marker->start_ns, marker->start_ns + marker->duration_ns);
    if (!marker->stack || time_ns <= 0)
        return;
    GHashTable *times = baseline->times[TIMES_OF_CALLS];
    struct stack_time *time = g_hash_table_lookup(times, marker->stack);
    struct why_part part;
    if (!time && part_of_marker(marker, baseline->texts, &part))
        time = stack_time_new(times, marker->stack, part);
    if (time)
        time->time_ns += time_ns;
}

void baseline_add_sample(struct baseline *baseline, const struct sample_event *sample)
{
    int64_t weight_ns = (int64_t)MIN(sample->weight_ns, INT64_MAX / 4);
    int64_t from_ns = sample->time_ns - (sample->state == SAMPLE_CPU ? weight_ns : 0);
    double time_ns = baseline_overlap_ns(baseline, from_ns, from_ns + weight_ns);
    if (time_ns <= 0 || sample->state == SAMPLE_RUNNABLE)
        return;
    GHashTable *times = baseline->times[sample->state];
    struct stack_time *time = g_hash_table_lookup(times, sample->stack)
                                  ?: stack_time_new(times, sample->stack, part_of_sample(sample));
    time->time_ns += time_ns;
}

/* What a place is. */

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

static bool stack_has_word(const struct stack *stack, const char *const *words)
{
    for (int i = 0; stack && i < TELLING_FRAMES; stack = stack->caller, i++) {
        const char *whole = stack->frame->function->name;
        g_autofree char *name =
            g_ascii_strdown(whole, (gssize)name_length_before_parameters(whole));
        for (const char *const *word = words; *word && !stack->frame->site; word++) {
            const char *found = strstr(name, *word);
            bool is_in_word = found && found > name && g_str_equal(*word, "lock") &&
                              (found[-1] == 'b' || found[-1] == 'c');
            if (found && !is_in_word)
                return true;
        }
    }
    return false;
}

static bool changes_mappings(const struct stack *stack, const char *call)
{
    const char *const *words = WORDS("mmap", "munmap", "mremap", "mprotect", "madvise", "brk",
                                     "fork", "mlock", "malloc_trim");
    return stack_has_word(stack, words) || (call && g_strv_contains(words, call));
}

static bool needs_mmap_lock(const struct why_place *place)
{
    return place->kind == WHY_FAULT || changes_mappings(place->stack, place->call);
}

bool stack_may_spin(const struct stack *stack)
{
    return stack_has_word(stack, WORDS("spin", "lock", "yield", "pause", "relax", "backoff",
                                       "acquire", "wait", "atomic"));
}

bool contrast_applies(const struct contrast *contrast)
{
    const struct why_place *place = contrast->place;
    if (place->kind == WHY_SLEEP)
        return contrast->is_repeated;
    if (place->kind == WHY_CPU)
        return contrast->is_tight || needs_mmap_lock(place) || stack_may_spin(place->stack);
    return place->kind != WHY_STOPPED;
}

/* The search. */

struct search {
    const struct contrast *contrast;
    struct tree *tree;     /* in shares of the slow and of the typical time */
    GHashTable *seen;      /* of struct sighting, by stack */
    GHashTable *elsewhere; /* by node: its time in the baseline, sampled and timed */
    bool wants_mappings;   /* only changes of the address space can be to blame */
    double time_ns[2];     /* of the windows, by is_slow */
    double rest_ns;        /* of the baseline, outside the slow windows */
    int64_t period_ns;     /* the longest */
    /* In the slow windows. Those who wait for a CPU are still in the code that they were running.
     */
    double ran_ns;
    double queued_ns;
    uint64_t steps;
};

struct sighting {
    struct why_part part;
    bool is_suspect;
    double time_ns[2];
    struct tally threads; /* in the slow time */
};

static void sighting_free(void *pointer)
{
    tally_clear(&((struct sighting *)pointer)->threads);
    g_free(pointer);
}

/* Those who wait for a lock, for work or for a reply, or spin at the same place, are fellow
 * sufferers. */
static bool is_suspect(const struct search *search, const struct why_part *part)
{
    const struct why_place *place = search->contrast->place;
    bool is_running = part->kind == WHY_CPU || part->kind == WHY_FAULT;
    if (!part->stack || (place->kind == WHY_RUNNABLE && !is_running))
        return false;
    if (place->kind == WHY_RUNNABLE && stack_has_word(part->stack, WORDS("spin_lock", "spinlock")))
        return false;
    if (search->wants_mappings && !changes_mappings(part->stack, part->call))
        return false;
    if (!is_running && part->kind != WHY_SLEEP && part->kind != WHY_IO)
        return false;
    if (part->kind == WHY_IO && call_awaits_input(part->call) &&
        (place->kind != WHY_LOCK || !part->call || strstr(part->call, "poll") ||
         strstr(part->call, "select")))
        return false;
    if (!place->stack || part->kind != place->kind)
        return true;
    const struct function *own = stack_user_frame(place->stack)->frame->function;
    return stack_user_frame(part->stack)->frame->function != own;
}

static void sight(struct search *search, const struct thread *thread,
                  const struct interval *interval, bool is_slow, int64_t time_ns)
{
    search->steps++;
    struct sighting *sighting = g_hash_table_lookup(search->seen, interval->stack);
    if (!sighting) {
        sighting = g_new0(struct sighting, 1);
        sighting->part = interval_part(interval);
        sighting->is_suspect = is_suspect(search, &sighting->part);
        g_hash_table_insert(search->seen, (void *)interval->stack, sighting);
    }
    if (!sighting->is_suspect)
        return;
    sighting->time_ns[is_slow] += (double)time_ns;
    if (is_slow)
        tally_add(&sighting->threads, thread, NULL, (double)time_ns);
    search->period_ns = MAX(search->period_ns, thread_period_ns(thread));
}

static void look_within(struct search *search, const struct window *window, bool is_slow)
{
    const struct contrast *contrast = search->contrast;
    const GPtrArray *threads = intervals_threads(contrast->intervals);
    const struct thread *victim = contrast->thread ?: window->thread;
    int64_t from_ns = window->start_ns;
    int64_t to_ns = window->end_ns;
    search->time_ns[is_slow] += (double)(to_ns - from_ns);
    search->steps += threads->len;
    for (guint i = 0; i < threads->len; i++) {
        const struct thread *thread = threads->pdata[i];
        if (thread == window->thread || thread == victim || thread->end_ns < from_ns ||
            thread->start_ns > to_ns ||
            (search->wants_mappings && thread->process != victim->process))
            continue;
        INTERVALS_EACH(wait, intervals_waits(contrast->intervals, thread, from_ns, to_ns)) {
            int64_t time_ns = interval_overlap_ns(wait, from_ns, to_ns);
            search->queued_ns += is_slow && wait->kind == WHY_RUNNABLE ? (double)time_ns : 0;
            /* A sampled wait that only borders on the slow time may lie wholly outside it. */
            if (!is_slow || wait->source == SOURCE_TIMED_CALL ||
                time_ns >= thread_period_ns(thread))
                sight(search, thread, wait, is_slow, time_ns);
        }
        INTERVALS_EACH(sample, intervals_cpu(contrast->intervals, thread, from_ns, to_ns)) {
            search->ran_ns += is_slow ? (double)sample->weight_ns : 0;
            sight(search, thread, sample, is_slow, sample->weight_ns);
        }
    }
}

static void tree_fill(struct search *search)
{
    TABLE_EACH(entry, search->seen) {
        const struct sighting *sighting = entry.value;
        if (sighting->is_suspect)
            tree_add(search->tree, &sighting->part,
                     (struct weight){.slow_ns = sighting->time_ns[true] / search->time_ns[true],
                                     .typical_ns = sighting->time_ns[false] /
                                                   MAX(search->time_ns[false], 1)});
    }
    for (int i = 0; i < TIMES_COUNT; i++) {
        TABLE_EACH(entry, search->contrast->baseline->times[i]) {
            const struct stack_time *time = entry.value;
            if (!is_suspect(search, &time->part))
                continue;
            for (struct node *node = tree_find(search->tree, &time->part); node;
                 node = node->parent) {
                double *sums = g_hash_table_lookup(search->elsewhere, node);
                if (!sums && node->weight.slow_ns > 0)
                    g_hash_table_insert(search->elsewhere, node, sums = g_new0(double, 2));
                if (sums)
                    sums[i == TIMES_OF_CALLS] += time->time_ns;
            }
        }
    }
}

/* By how much a busy machine drew out what the node's threads did. */
static double stretch_of(const struct search *search, const struct node *node)
{
    bool is_running = node_is_under(node, &search->tree->roots[WHY_CPU]) ||
                      node_is_under(node, &search->tree->roots[WHY_FAULT]);
    return is_running && search->contrast->place->kind != WHY_RUNNABLE
               ? MIN(1 + search->queued_ns / MAX(search->ran_ns, 1), STRETCH_MAX)
               : 1;
}

static double rest_share(const struct search *search, const struct node *node)
{
    const double *sums = g_hash_table_lookup(search->elsewhere, node);
    double all_ns = sums ? MAX(sums[0], sums[1]) : 0;
    return MAX(all_ns - node->weight.slow_ns * search->time_ns[true], 0) / MAX(search->rest_ns, 1);
}

/* By how much the node's share of the slow time passes the usual; 0 unless it stands out. */
static double excess_share(const struct search *search, const struct node *node)
{
    double count = search->contrast->slow->len;
    double period_ns = (double)search->period_ns;
    double slow_ns = search->time_ns[true];
    double typical_ns = search->time_ns[false];
    double share = node->weight.slow_ns;
    double typical = node->weight.typical_ns;
    double rest = rest_share(search, node);
    double filled = MIN(share * stretch_of(search, node), 1);
    if (filled < (count < FEW_WINDOWS ? MIN_FEW_SHARE : MIN_SHARE) ||
        share * slow_ns < MIN_SAMPLES * period_ns ||
        (typical * typical_ns > period_ns && share < TYPICAL_RATIO * typical))
        return 0;

    /* If the slow time is most of the run, a few samples can all fall there by luck. */
    double hits = share * slow_ns / period_ns;
    if (chance_of_hits(hits, hits + rest * search->rest_ns / period_ns,
                       slow_ns / (slow_ns + search->rest_ns)) > SAMPLES_LIMIT)
        return 0;

    /* A reference counts if it would have had samples there, had the share been the same. */
    bool has_typical = MIN(share, 1) * typical_ns >= MEASURED_SAMPLES * period_ns;
    if (!has_typical && MIN(share, 1) * search->rest_ns < MIN_SAMPLES * period_ns)
        return 0;
    /* What holds up most requests fills much of the run too, so then typical ones must decide. But
     * they are typical partly because nothing else ran, so the evidence has to be strong. */
    bool is_strong = count >= FEW_WINDOWS && filled >= MIN_FEW_SHARE &&
                     share >= LEAST_RATIO * rest && search->contrast->place->kind != WHY_RUNNABLE;
    double usual = !has_typical ? rest : is_strong ? MIN(rest, typical) : MAX(rest, typical);
    double by_luck = slow_ns / count / (slow_ns + search->rest_ns);
    double chance = chance_of_hits(filled * count, count, MAX(filled * usual / share, by_luck));
    return share >= (has_typical ? BASELINE_RATIO : LONE_BASELINE_RATIO) * usual &&
                   chance < COINCIDENCE_LIMIT
               ? filled * (1 - usual / share)
               : 0;
}

struct best {
    struct node *node;
    double score;
};

/* Of two that have about the same, the deeper says more. */
static void find_best(const struct search *search, struct node *node, double discount,
                      struct best *best)
{
    if (node->weight.slow_ns * STRETCH_MAX < MIN_SHARE)
        return;
    for (struct node *child = node->first_child; child; child = child->next_sibling)
        find_best(search, child, discount, best);
    double score = node_is_entry(node) ? 0 : excess_share(search, node) / discount;
    if (score > (best->node && node_is_under(best->node, node) ? 2 : 1) * best->score)
        *best = (struct best){node, score};
}

static void describe(const struct search *search, struct node *found, struct why_hop *hop,
                     struct why_chain *chain)
{
    struct node *root = node_descend(found);
    while (root != found && excess_share(search, root) == 0)
        root = root->parent;
    struct tally threads = {0};
    struct tally sightings = {0};
    TABLE_EACH(entry, search->seen) {
        const struct sighting *sighting = entry.value;
        if (sighting->time_ns[true] <= 0 ||
            !node_is_under(tree_find(search->tree, &sighting->part), root))
            continue;
        tally_add(&sightings, sighting, NULL, sighting->time_ns[true]);
        TABLE_EACH(thread, sighting->threads.entries)
            tally_add(&threads, thread.key, NULL, ((struct tally_entry *)thread.value)->time_ns);
    }
    const struct why_part *part = &((const struct sighting *)sightings.most.key)->part;
    *hop = (struct why_hop){.basis = HOP_MEANWHILE,
                            .thread = threads.most.key,
                            .place = place_of(part, node_stack(root, part))};
    chain->share = MIN(root->weight.slow_ns, 1);
    chain->queued_share = 0;
    chain->shares_mmap_lock = search->wants_mappings;
    chain->usual_share = MIN(rest_share(search, root), 1);
    chain->other_threads = g_hash_table_size(threads.entries) - 1;
    tally_clear(&threads);
    tally_clear(&sightings);
}

bool contrast_find(const struct contrast *contrast, struct why_hop *hop, struct why_chain *chain)
{
    struct search search = {contrast, tree_new(),
                            g_hash_table_new_full(NULL, NULL, NULL, sighting_free),
                            g_hash_table_new_full(NULL, NULL, NULL, g_free),
                            .wants_mappings = needs_mmap_lock(contrast->place)};
    for (guint i = 0; i < contrast->slow->len && search.steps < STEPS_MAX; i++)
        look_within(&search, &g_array_index(contrast->slow, struct window, i), true);
    search.steps = 0;
    for (guint i = 0; i < contrast->typical->len && search.steps < STEPS_MAX; i++)
        look_within(&search, &g_array_index(contrast->typical, struct window, i), false);
    const struct baseline *baseline = contrast->baseline;
    search.rest_ns = MAX((double)(baseline->to_ns - baseline->from_ns) - search.time_ns[true], 0);

    struct best best = {0};
    if (search.time_ns[true] > 0)
        tree_fill(&search);
    for (enum why_kind kind = 0; kind < WHY_KIND_COUNT; kind++)
        find_best(&search, &search.tree->roots[kind],
                  kind == WHY_CPU || kind == WHY_FAULT ? 1 : WAIT_DISCOUNT, &best);
    if (best.node)
        describe(&search, best.node, hop, chain);
    g_hash_table_destroy(search.elsewhere);
    g_hash_table_destroy(search.seen);
    tree_free(search.tree);
    return best.node != NULL;
}

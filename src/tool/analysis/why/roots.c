#include "tool/analysis/why/roots.h"

#include "tool/analysis/tally.h"
#include "tool/analysis/why/contrast.h"
#include "tool/analysis/why/examples.h"
#include "tool/analysis/why/follow.h"
#include "tool/analysis/why/machine.h"

enum {
    SLOW_MAX = 2000, /* instances of one cause that are followed */
    TYPICAL_MAX = 4000,
    CHAINS_MAX = 3,
    REPEATED_WAITS = 3, /* in one instance */
};

static const double ROOT_MIN_SHARE = 0.1;  /* of a cause's time */
static const double OTHER_MIN_SHARE = 0.2; /* the same, for a further root */
static const double TRACED_MIN_SHARE = 0.3;
static const double TIGHT_SHARE = 0.9;
static const double UNSEEN_MIN_NS = 500000;
static const double SEEN_MAX_SHARE = 0.3; /* of the extra time, for the rest to be looked into */

/* The instances of one cause that are looked into. */
struct examined {
    struct why_finding *finding;
    struct why_cause *cause;
    GPtrArray *parts; /* slow and typical ones */
    uint64_t slow_parts;
    uint64_t slow_instances;
};

struct evidence {
    struct spans windows;
    struct links *links;
    struct intervals *intervals;
    struct baseline *baseline;
};

static guint stride_for(uint64_t count, guint most)
{
    return (guint)(count / most + 1);
}

static void examined_add_group(struct examined *examined, const struct why_group *group,
                               guint stride)
{
    guint seen = 0;
    for (guint i = 0; i < group->instances->len; i++) {
        const struct why_instance *instance = group_instance(group, i);
        guint before = examined->parts->len;
        for (uint32_t at = 0; at < instance->part_count; at++) {
            if (instance->parts[at].cause == examined->cause)
                g_ptr_array_add(examined->parts, &instance->parts[at]);
        }
        if (examined->parts->len > before && seen++ % stride != 0)
            g_ptr_array_set_size(examined->parts, (int)before);
        examined->slow_parts += instance->is_slow ? examined->parts->len - before : 0;
        examined->slow_instances += instance->is_slow && examined->parts->len > before;
    }
}

static int compare_windows(const void *left, const void *right)
{
    const struct window *a = left;
    const struct window *b = right;
    return (a->start_ns > b->start_ns) - (a->start_ns < b->start_ns);
}

static GArray *windows_merge(GArray *windows)
{
    g_array_sort(windows, compare_windows);
    struct window *all = (struct window *)windows->data;
    guint count = 0;
    for (guint i = 0; i < windows->len; i++) {
        if (count > 0 && all[i].start_ns <= all[count - 1].end_ns)
            all[count - 1].end_ns = MAX(all[count - 1].end_ns, all[i].end_ns);
        else
            all[count++] = all[i];
    }
    return g_array_set_size(windows, count);
}

/* From the first to the last part of each slow instance, as a CPU sample has no extent, and many
 * waits in one instance are one piece of evidence. */
static GArray *slow_windows(const struct examined *examined)
{
    GArray *windows = g_array_new(false, false, sizeof(struct window));
    const struct why_instance *last = NULL;
    for (guint i = 0; i < examined->slow_parts; i++) {
        const struct why_part *part = examined->parts->pdata[i];
        const struct why_instance *instance = part->instance;
        int64_t reach_ns = part->source == SOURCE_CPU_SAMPLE ? part->time_ns : 0;
        struct window window = {
            MAX(part->start_ns - reach_ns, instance->start_ns),
            MIN(part->end_ns + MIN(reach_ns, thread_period_ns(instance->thread)) / 2,
                instance->start_ns + instance->duration_ns),
            part->carrier ?: instance->thread};
        if (instance != last) {
            g_array_append_val(windows, window);
        } else {
            struct window *open = &g_array_index(windows, struct window, windows->len - 1);
            open->end_ns = MAX(open->end_ns, window.end_ns);
        }
        last = instance;
    }
    return windows_merge(windows);
}

static GArray *typical_windows(const struct why_finding *finding)
{
    GArray *windows = g_array_new(false, false, sizeof(struct window));
    guint count = finding->typical.instances->len;
    for (guint i = 0; i < count; i += stride_for(count, TYPICAL_MAX)) {
        const struct why_instance *instance = group_instance(&finding->typical, i);
        struct window window = {instance->start_ns, instance->start_ns + instance->duration_ns,
                                instance->thread};
        g_array_append_val(windows, window);
    }
    return windows_merge(windows);
}

static bool is_mostly_unseen(const struct why_finding *finding)
{
    return finding->unexplained_ns >= MAX(finding->extra_ns / 2, UNSEEN_MIN_NS) &&
           finding->slow.kind_ns[WHY_CPU] - finding->typical.kind_ns[WHY_CPU] <
               SEEN_MAX_SHARE * finding->extra_ns;
}

/* The slow instances that neither ran nor waited in a timed call. A wait that is shorter than the
 * time between two polls is seen in few of them. */
static GArray *unseen_windows(const struct why_finding *finding)
{
    GArray *windows = g_array_new(false, false, sizeof(struct window));
    for (guint i = 0; i < finding->slow.instances->len && windows->len < SLOW_MAX; i++) {
        const struct why_instance *instance = group_instance(&finding->slow, i);
        double known_ns = 0;
        for (const struct why_part *part = instance->parts;
             part && part < instance->parts + instance->part_count; part++) {
            if (part->source == SOURCE_TIMED_CALL || part->source == SOURCE_SWITCH ||
                part->kind == WHY_STOPPED)
                known_ns += part->cause ? (double)part->time_ns : 0;
        }
        struct window window = {instance->start_ns, instance->start_ns + instance->duration_ns,
                                instance->thread};
        if (known_ns < SEEN_MAX_SHARE * (double)instance->duration_ns)
            g_array_append_val(windows, window);
    }
    return windows_merge(windows);
}

static void want_windows(struct evidence *evidence, GArray *windows)
{
    for (guint i = 0; i < windows->len; i++) {
        const struct window *window = &g_array_index(windows, struct window, i);
        spans_add(&evidence->windows,
                  (struct span){.start_ns = window->start_ns, .end_ns = window->end_ns});
    }
    g_array_unref(windows);
}

static void examined_clear(void *examined)
{
    g_ptr_array_unref(((struct examined *)examined)->parts);
}

static void examine_causes(GArray *all, struct why_finding *finding, struct evidence *evidence)
{
    examples_choose(finding);
    for (guint i = 0; i < finding->causes->len; i++) {
        struct why_cause *cause = &g_array_index(finding->causes, struct why_cause, i);
        if (machine_culprit(cause))
            continue;
        struct examined examined = {finding, cause, .parts = g_ptr_array_new()};
        examined_add_group(&examined, &finding->slow, stride_for(cause->instances, SLOW_MAX));
        examined_add_group(&examined, &finding->typical,
                           stride_for(finding->typical.instances->len, TYPICAL_MAX));
        want_windows(evidence, slow_windows(&examined));
        for (guint at = (guint)examined.slow_parts; at < examined.parts->len; at++) {
            const struct why_part *part = examined.parts->pdata[at];
            if (part->source != SOURCE_CPU_SAMPLE)
                spans_add(&evidence->windows,
                          (struct span){.start_ns = part->start_ns, .end_ns = part->end_ns});
        }
        g_array_append_val(all, examined);
    }
    if (is_mostly_unseen(finding))
        want_windows(evidence, unseen_windows(finding));
    if (finding->causes->len > 0 || is_mostly_unseen(finding))
        want_windows(evidence, typical_windows(finding));
}

static void add_marker(void *state, const struct marker_event *marker)
{
    struct evidence *evidence = state;
    links_add_marker(evidence->links, marker);
    if (marker->site->is_scheduling)
        return;
    intervals_add_marker(evidence->intervals, marker);
    baseline_add_marker(evidence->baseline, marker);
}

static void add_sample(void *state, const struct sample_event *sample)
{
    struct evidence *evidence = state;
    links_add_sample(evidence->links, sample);
    intervals_add_sample(evidence->intervals, sample);
    baseline_add_sample(evidence->baseline, sample);
}

/* Over the time in which the instances ran, and their processes' samples were kept. */
static struct baseline *baseline_of(const struct why *why, const struct spans *windows)
{
    int64_t from_ns = INT64_MAX;
    int64_t to_ns = INT64_MIN;
    for (guint i = 0; i < windows->all->len; i++) {
        from_ns = MIN(from_ns, g_array_index(windows->all, struct span, i).start_ns);
        to_ns = MAX(to_ns, g_array_index(windows->all, struct span, i).end_ns);
    }
    for (guint i = 0; i < why->findings->len; i++) {
        const struct why_finding *finding = why->findings->pdata[i];
        const struct process *process =
            finding->causes->len > 0 ? group_instance(&finding->slow, 0)->thread->process : NULL;
        if (process && process->overwritten_events > 0)
            from_ns = MAX(from_ns, MIN(process->samples_from_ns, to_ns));
    }
    return baseline_new(from_ns, to_ns, why->texts);
}

static struct cascade *cascade_of(const struct examined *examined, const struct evidence *evidence,
                                  guint max_hops, bool *is_whole)
{
    struct cascade *cascade = cascade_new();
    *is_whole &=
        follow_parts(examined->parts, evidence->links, evidence->intervals, max_hops, cascade);
    *is_whole &= cascade_finish(cascade, examined->cause);
    return cascade;
}

static void chain_keep(struct why *why, struct why_cause *cause, struct why_chain chain)
{
    chain_keep_texts(&chain, why->recording, why->texts);
    /* Others may have stood in for the first hop, in instances of other lengths. */
    if (chain.share + chain.queued_share > 0.5)
        chain.wait_ns = MIN(chain.wait_ns, cause->each_ns + cause->typical_ns);
    g_ptr_array_add(why->arrays, chain.hops);
    if (!cause->chains) {
        cause->chains = g_array_new(false, false, sizeof chain);
        g_ptr_array_add(why->arrays, cause->chains);
    }
    g_array_append_val(cause->chains, chain);
}

static void find_holder(const struct examined *examined, const struct evidence *evidence)
{
    bool is_whole = true;
    struct cascade *cascade = cascade_of(examined, evidence, 1, &is_whole);
    struct why_holder *holder = &examined->cause->holder;
    holder->thread = cascade_first_thread(cascade, &holder->share);
    struct why_chain chain;
    if (holder->thread && cascade_take_chain(cascade, 0, &chain)) {
        holder->place = chain_root(&chain)->place;
        holder->place_share = chain_root(&chain)->is_unseen ? 0 : chain.share;
        g_array_unref(chain.hops);
    }
    cascade_free(cascade);
}

/* Whether nearly all of its samples are at two addresses, as in a loop that only waits. */
static bool is_tight(const struct examined *examined)
{
    struct tally frames = {0};
    for (guint i = 0; i < examined->slow_parts; i++) {
        const struct why_part *part = examined->parts->pdata[i];
        if (part->kind == WHY_CPU && part->stack)
            tally_add(&frames, part->stack->frame, NULL, 1);
    }
    double most = frames.most.time_ns;
    if (most > 0)
        tally_drop_most(&frames);
    tally_clear(&frames);
    return most > 0 && most + frames.most.time_ns >= TIGHT_SHARE * frames.total_ns;
}

/* A wait that nobody ends is a sleep. */
static bool has_timed_out(const struct examined *examined)
{
    uint64_t count = 0;
    for (guint i = 0; i < examined->slow_parts; i++)
        count += ((const struct why_part *)examined->parts->pdata[i])->has_timed_out;
    return 2 * count > examined->slow_parts;
}

/* A peer on this host may be recorded after all, if it answers by datagrams or raw system calls. */
static bool ends_at_local_address(const struct why_chain *chain)
{
    const struct why_hop *root = chain_root(chain);
    return !root->thread &&
           (g_str_has_prefix(root->peer, "127.") || g_str_has_prefix(root->peer, "[::1]"));
}

/* Adds a hop to the chain, whose `hops` may be empty, if something else went on meanwhile. */
static bool chain_extend(struct why_chain *chain, const struct examined *examined,
                         const struct evidence *evidence)
{
    const struct why_hop *root = chain->hops->len > 0 ? chain_root(chain) : NULL;
    if (root && (root->peer || root->is_unseen || chain->is_circle ||
                 root->place.kind == WHY_SLEEP || root->place.kind == WHY_IO ||
                 (root->via == LINK_PREEMPTION && !stack_may_spin(root->place.stack))))
        return false;
    g_autoptr(GArray) slow = slow_windows(examined);
    g_autoptr(GArray) typical = typical_windows(examined->finding);
    struct contrast contrast = {
        evidence->intervals,
        evidence->baseline,
        slow,
        typical,
        .place = root ? &root->place : &examined->cause->place,
        .thread = root ? root->thread : NULL,
        .is_repeated = examined->slow_parts >= REPEATED_WAITS * examined->slow_instances ||
                       examined->cause->timed >= 2 * examined->cause->instances,
        .is_tight = !root && is_tight(examined),
    };
    struct why_hop hop;
    if ((!root && !contrast.is_repeated && has_timed_out(examined)) ||
        !contrast_applies(&contrast) || !contrast_find(&contrast, &hop, chain))
        return false;
    g_array_append_val(chain->hops, hop);
    example_find_meanwhile(chain, examined->finding, examined->cause, evidence->intervals);
    return true;
}

/* Work in a context can be handed to a helper, which then stands where a lock's holder does. */
static bool has_helper(const struct examined *examined)
{
    return part_may_await_helper(examined->parts->pdata[0]);
}

static bool find_chains(struct why *why, const struct examined *examined,
                        const struct evidence *evidence)
{
    struct why_cause *cause = examined->cause;
    bool is_whole = true;
    struct cascade *cascade = cascade_of(examined, evidence, FOLLOW_HOPS_MAX, &is_whole);
    struct why_chain chain = {0};
    /* Every thread takes a few turns from every other, and a usual wait has its usual work. */
    bool is_common = cause->place.kind == WHY_RUNNABLE || cause->is_usual;
    double least_share = is_common ? TRACED_MIN_SHARE : ROOT_MIN_SHARE;
    bool has_links = cascade_linked_share(cascade) >= TRACED_MIN_SHARE;
    /* A long hold of a lock that is timed would have left a link. */
    cause->is_linked =
        has_links || (cause->place.kind == WHY_LOCK && cause->timed > cause->samples);
    bool is_traced = has_links && cascade_take_chain(cascade, least_share, &chain);
    if (!is_traced)
        chain.hops = g_array_new(false, false, sizeof(struct why_hop));
    if (is_traced && ends_at_local_address(&chain)) {
        struct why_chain other = {.hops = g_array_new(false, false, sizeof(struct why_hop))};
        bool is_inside =
            chain_extend(&other, examined, evidence) &&
            chain_root(&other)->thread->process !=
                ((struct why_part *)examined->parts->pdata[0])->instance->thread->process;
        g_array_unref(is_inside ? chain.hops : other.hops);
        if (is_inside) {
            chain_keep(why, cause, other);
            cascade_free(cascade);
            return is_whole;
        }
    }
    bool may_coincide = is_traced || !cause->is_linked || !cause->is_usual;
    if ((may_coincide && chain_extend(&chain, examined, evidence)) || is_traced)
        chain_keep(why, cause, chain);
    else
        g_array_unref(chain.hops);
    while (is_traced && cause->chains->len < CHAINS_MAX &&
           cascade_take_chain(cascade, OTHER_MIN_SHARE, &chain))
        chain_keep(why, cause, chain);
    cascade_free(cascade);

    if (cause->place.kind == WHY_LOCK || (is_traced && has_helper(examined)))
        find_holder(examined, evidence);
    return is_whole;
}

/* Where no sample saw the slow instances, what went on meanwhile is all that can be said. */
static void explain_unseen(struct why *why, struct why_finding *finding,
                           const struct evidence *evidence)
{
    g_autoptr(GArray) slow = unseen_windows(finding);
    g_autoptr(GArray) typical = typical_windows(finding);
    struct why_cause *cause = &finding->unseen;
    *cause = (struct why_cause){.place.kind = WHY_OTHER, .is_unseen = true};
    struct contrast contrast = {evidence->intervals, evidence->baseline, slow, typical,
                                .place = &cause->place};
    struct why_hop hop;
    struct why_chain chain = {0};
    if (!contrast_find(&contrast, &hop, &chain) || chain.share < 0.5)
        return;
    chain.hops = g_array_new(false, false, sizeof hop);
    g_array_append_val(chain.hops, hop);
    example_find_meanwhile(&chain, finding, cause, evidence->intervals);
    chain_keep(why, cause, chain);
}

void roots_list_unseen(struct why_finding *finding)
{
    struct why_cause cause = finding->unseen;
    if (!cause.chains)
        return;
    double share = cause_heaviest_chain(&cause)->share;
    cause.slow_ns = cause.each_ns = cause.extra_ns = floor(share * finding->unexplained_ns);
    cause.affected = finding->slow.instances->len;
    finding->unexplained_ns -= cause.extra_ns;
    guint at = 0;
    while (at < finding->causes->len &&
           g_array_index(finding->causes, struct why_cause, at).extra_ns >= cause.extra_ns)
        at++;
    g_array_insert_val(finding->causes, at, cause);
}

bool roots_find(struct recording *recording, struct why *why, GError **error)
{
    struct evidence evidence = {0};
    g_autoptr(GArray) all = g_array_new(false, false, sizeof(struct examined));
    g_array_set_clear_func(all, examined_clear);
    for (guint i = 0; i < why->findings->len; i++)
        examine_causes(all, why->findings->pdata[i], &evidence);
    if (!evidence.windows.all)
        return true;

    evidence.links = links_new(recording, &evidence.windows);
    evidence.intervals = intervals_new(recording, &evidence.windows, why->texts);
    evidence.baseline = baseline_of(why, &evidence.windows);
    struct visitor visitor = {.state = &evidence,
                              .marker = add_marker,
                              .sample = add_sample,
                              .shows_evidence = true,
                              .sight = SIGHT_RECORDED};
    bool is_read = recording_read(recording, &FILTER_ALL, &visitor, error);
    bool has_all = links_finish(evidence.links);
    has_all &= intervals_finish(evidence.intervals);
    for (guint i = 0; is_read && i < all->len; i++) {
        const struct examined *examined = &g_array_index(all, struct examined, i);
        bool is_whole = find_chains(why, examined, &evidence) && has_all;
        examined->finding->has_partial_chains |= !is_whole;
    }
    for (guint i = 0; is_read && i < why->findings->len; i++) {
        if (is_mostly_unseen(why->findings->pdata[i]))
            explain_unseen(why, why->findings->pdata[i], &evidence);
    }
    baseline_free(evidence.baseline);
    intervals_free(evidence.intervals);
    links_free(evidence.links);
    spans_clear(&evidence.windows);
    return is_read;
}

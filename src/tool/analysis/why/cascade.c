/* Timed calls and long waits count as they are. The rest of a thread's time is room: CPU samples
 * are instants, which estimate its use without bias, and only room that they surely cannot fill
 * goes to brief sampled waits, whose extent is a guess. */
#include "tool/analysis/why/cascade.h"

#include "tool/analysis/frames.h"
#include "tool/analysis/tally.h"
#include "tool/analysis/why/examples.h"
#include "tool/analysis/why/tree.h"
#include "tool/util/each.h"

enum {
    NODES_MAX = 100000, /* of paths, and of leaves */
    /* On a shared core a busy thread is also runnable for about as long. Its own stack is more
     * useful, so the wait for a CPU wins only if it is this many times longer. */
    STARVED_TIMES = 3,
};

struct cascade {
    GHashTable *paths; /* two sets */
    GHashTable *leaves;
    GPtrArray *in_order; /* of leaves, so that ties fall the same way each time */
    const struct why_instance *instance;
    const struct why_part *part;
    double misfit; /* of the instance, as an example */
    bool is_cut_short;
    double added_ns[2]; /* by is_slow */
    int64_t period_ns;  /* the longest */
    double slow_ns;     /* the cause's */
    struct path own;    /* counts the waits for peers */
};

static guint path_hash(const void *key)
{
    const struct path *path = key;
    return 8191 * g_direct_hash(path->parent) + 31 * path->thread->index +
           g_direct_hash(path->wait.stack);
}

static gboolean path_equal(const void *left, const void *right)
{
    const struct path *a = left;
    const struct path *b = right;
    return a->parent == b->parent && a->thread == b->thread && a->basis == b->basis &&
           a->via == b->via && a->wait.stack == b->wait.stack;
}

static guint leaf_hash(const void *key)
{
    const struct leaf *leaf = key;
    return 8191 * g_direct_hash(leaf->path) + g_direct_hash(leaf->what.stack) +
           (leaf->peer ? g_str_hash(leaf->peer) : 0);
}

static gboolean leaf_equal(const void *left, const void *right)
{
    const struct leaf *a = left;
    const struct leaf *b = right;
    return a->path == b->path && a->evidence == b->evidence && a->what.kind == b->what.kind &&
           a->what.stack == b->what.stack && a->was_idle == b->was_idle &&
           g_strcmp0(a->peer, b->peer) == 0;
}

struct cascade *cascade_new(void)
{
    struct cascade cascade = {
        .paths = g_hash_table_new_full(path_hash, path_equal, g_free, NULL),
        .leaves = g_hash_table_new(leaf_hash, leaf_equal),
        .in_order = g_ptr_array_new_with_free_func(g_free),
    };
    return g_memdup2(&cascade, sizeof cascade);
}

void cascade_free(struct cascade *cascade)
{
    g_hash_table_destroy(cascade->paths);
    g_hash_table_destroy(cascade->leaves);
    g_ptr_array_unref(cascade->in_order);
    g_free(cascade);
}

/* NULL if there is no room for another. */
static void *intern(struct cascade *cascade, GHashTable *set, const void *like, size_t bytes)
{
    void *found = g_hash_table_lookup(set, like);
    if (found)
        return found;
    if (g_hash_table_size(set) == NODES_MAX) {
        cascade->is_cut_short = true;
        return NULL;
    }
    found = g_memdup2(like, bytes);
    g_hash_table_add(set, found);
    if (set == cascade->leaves)
        g_ptr_array_add(cascade->in_order, found);
    return found;
}

static void path_count(struct path *path, const struct why_instance *instance, int64_t time_ns)
{
    if (!instance->is_slow)
        return;
    path->slow_ns += (double)time_ns;
    path->slow_instances += path->last_instance != instance;
    path->last_instance = instance;
}

void cascade_begin_part(struct cascade *cascade, const struct why_part *part)
{
    if (part->instance != cascade->instance && part->instance->is_slow)
        cascade->misfit = example_misfit(part->instance, part->cause);
    cascade->instance = part->instance;
    cascade->part = part;
    cascade->added_ns[part->instance->is_slow] += (double)(part->end_ns - part->start_ns);
}

/* Keeps the instance that fits best, and within that the longest stretch. */
static void leaf_offer_example(struct leaf *leaf, const struct cascade *cascade)
{
    struct why_example example = example_of_part(cascade->part);
    if (leaf->path) {
        example.root_from_ns = leaf->path->from_ns;
        example.root_to_ns = leaf->path->to_ns;
    }
    const struct why_example *kept = &leaf->example;
    bool is_better =
        kept->instance == example.instance
            ? example.root_to_ns - example.root_from_ns > kept->root_to_ns - kept->root_from_ns
            : !kept->instance || cascade->misfit < leaf->misfit;
    if (is_better) {
        leaf->example = example;
        leaf->misfit = cascade->misfit;
    }
}

void cascade_add_leaf(struct cascade *cascade, struct leaf like, int64_t time_ns)
{
    struct leaf *leaf = time_ns > 0 ? intern(cascade, cascade->leaves, &like, sizeof like) : NULL;
    if (!like.path)
        path_count(&cascade->own, cascade->instance, time_ns);
    if (leaf)
        leaf->time_ns[cascade->instance->is_slow] += (double)time_ns;
    if (leaf && cascade->instance->is_slow)
        leaf_offer_example(leaf, cascade);
}

const struct path *cascade_add_path(struct cascade *cascade, struct path like, int64_t time_ns)
{
    const struct path *parent = like.parent;
    cascade->period_ns = MAX(cascade->period_ns, thread_period_ns(like.thread));
    like.hops = parent ? parent->hops + 1 : 1;
    like.is_starved =
        parent && (parent->is_starved || (like.basis == HOP_LINK && like.via == LINK_PREEMPTION));
    struct path *path = intern(cascade, cascade->paths, &like, sizeof like);
    if (!path)
        return NULL;
    path_count(path, cascade->instance, time_ns);
    path->from_ns = like.from_ns;
    path->to_ns = like.to_ns;
    return path;
}

/* Turns the totals of each kind of evidence into the factors by which they share the room. */
static void room_share(double of[EVIDENCE_COUNT], double period_ns)
{
    double room_ns = of[EVIDENCE_ROOM];
    double cpu_ns = of[EVIDENCE_CPU_SAMPLE];
    double brief_ns = 0;
    if (room_ns - cpu_ns > 3 * sqrt(room_ns * period_ns))
        brief_ns = MIN(of[EVIDENCE_BRIEF_WAIT], room_ns - cpu_ns);
    else
        cpu_ns += sqrt(cpu_ns * period_ns);
    cpu_ns = MIN(cpu_ns, room_ns);
    of[EVIDENCE_EXACT] = 1;
    of[EVIDENCE_CPU_SAMPLE] = cpu_ns / MAX(of[EVIDENCE_CPU_SAMPLE], 1);
    of[EVIDENCE_BRIEF_WAIT] = brief_ns / MAX(of[EVIDENCE_BRIEF_WAIT], 1);
    of[EVIDENCE_ROOM] = (room_ns - cpu_ns - brief_ns) / MAX(room_ns, 1);
}

static bool leaf_is_starved(const struct leaf *leaf)
{
    return leaf->path && leaf->path->is_starved;
}

bool cascade_finish(struct cascade *cascade, const struct why_cause *cause)
{
    cascade->slow_ns = cause->slow_ns;
    for (int is_slow = 0; is_slow < 2; is_slow++) {
        double of[2][EVIDENCE_COUNT] = {0}; /* by is_starved */
        for (guint i = 0; i < cascade->in_order->len; i++) {
            const struct leaf *leaf = cascade->in_order->pdata[i];
            of[leaf_is_starved(leaf)][leaf->evidence] += leaf->time_ns[is_slow];
        }
        room_share(of[false], (double)cascade->period_ns);
        room_share(of[true], (double)cascade->period_ns);
        double scale =
            (is_slow ? cause->slow_ns : cause->typical_ns) / MAX(cascade->added_ns[is_slow], 1);
        for (guint i = 0; i < cascade->in_order->len; i++) {
            struct leaf *leaf = cascade->in_order->pdata[i];
            leaf->time_ns[is_slow] *= scale * of[leaf_is_starved(leaf)][leaf->evidence];
        }
    }
    return !cascade->is_cut_short;
}

double cascade_linked_share(const struct cascade *cascade)
{
    double linked_ns = 0;
    for (guint i = 0; i < cascade->in_order->len; i++)
        linked_ns += ((const struct leaf *)cascade->in_order->pdata[i])->time_ns[true];
    return linked_ns / MAX(cascade->slow_ns, 1);
}

const struct thread *cascade_first_thread(const struct cascade *cascade, double *share)
{
    struct tally threads = {0};
    TABLE_EACH(entry, cascade->paths) {
        const struct path *path = entry.key;
        if (!path->parent)
            tally_add(&threads, path->thread, NULL, path->slow_ns);
    }
    *share = MIN(threads.most.time_ns / MAX(cascade->added_ns[true], 1), 1);
    tally_clear(&threads);
    return threads.most.key;
}

/* Choosing a root. */

/* Such a root stands, however much a busy machine added to the same wait in other instances. */
static const double DISTINCT_SAMPLES = 20;
static const double DISTINCT_RATIO = 10;
static const double DISTINCT_MIN_SHARE = 0.04;

/* That other programs took the CPU, or that a thread had yet to wake, says less still. */
static const double STRANGER_TIMES = 8;

static struct weight leaf_weight(const struct leaf *leaf)
{
    bool is_lesser = leaf_is_starved(leaf) || leaf->evidence == EVIDENCE_ROOM ||
                     (leaf->path && leaf->what.kind == WHY_RUNNABLE);
    double times = is_lesser ? STARVED_TIMES : 1;
    if (leaf->was_idle || (leaf->peer && leaf->peer_via == LINK_PREEMPTION))
        times = STRANGER_TIMES;
    return (struct weight){.slow_ns = leaf->time_ns[true] / times,
                           .typical_ns = leaf->time_ns[false] / times};
}

static struct node *root_choose(const struct cascade *cascade, struct tree *tree)
{
    for (guint i = 0; i < cascade->in_order->len; i++) {
        const struct leaf *leaf = cascade->in_order->pdata[i];
        struct why_part part = interval_part(&leaf->what);
        if (!leaf->is_taken)
            tree_add(tree, &part, leaf_weight(leaf));
    }
    struct node *most = tree->roots;
    for (struct node *root = most; root < tree->roots + WHY_KIND_COUNT; root++)
        most = weight_extra_ns(root->weight) > weight_extra_ns(most->weight) ? root : most;
    return weight_extra_ns(most->weight) > 0 ? node_descend(most) : NULL;
}

/* A wait for a CPU has no stack, so it takes that of the work that it held up. */
static struct why_place place_held_up(const struct cascade *cascade, const struct path *path)
{
    struct tree *tree = tree_new();
    for (guint i = 0; i < cascade->in_order->len; i++) {
        const struct leaf *leaf = cascade->in_order->pdata[i];
        struct why_part part = interval_part(&leaf->what);
        if (leaf->path == path && leaf->what.kind == WHY_CPU)
            tree_add(tree, &part, (struct weight){.slow_ns = leaf->time_ns[true]});
    }
    const struct node *node = node_descend(&tree->roots[WHY_CPU]);
    struct why_place place = {.kind = WHY_RUNNABLE};
    for (guint i = 0; i < cascade->in_order->len && !place.stack; i++) {
        const struct leaf *leaf = cascade->in_order->pdata[i];
        struct why_part part = interval_part(&leaf->what);
        if (leaf->path == path && node_is_under(tree_find(tree, &part), node))
            place = place_of(&part, node_stack(node, &part));
    }
    tree_free(tree);
    place.kind = WHY_RUNNABLE;
    return place;
}

static GArray *hops_to(const struct cascade *cascade, const struct leaf *leaf,
                       const struct node *root)
{
    GArray *hops = g_array_new(false, true, sizeof(struct why_hop));
    g_array_set_size(hops, leaf->path ? leaf->path->hops : 1);
    struct why_part part = interval_part(&leaf->what);
    struct why_hop *hop = &g_array_index(hops, struct why_hop, hops->len - 1);
    *hop = (struct why_hop){.via = leaf->peer_via,
                            .peer = leaf->peer,
                            .place = place_of(&part, node_stack(root, &part)),
                            .is_unseen = leaf->evidence == EVIDENCE_ROOM};
    for (const struct path *path = leaf->path; path; path = path->parent) {
        hop = &g_array_index(hops, struct why_hop, path->hops - 1);
        hop->basis = path->basis;
        hop->via = path->via;
        hop->object = path->object;
        hop->thread = path->thread;
        if (hop->place.kind == WHY_RUNNABLE)
            hop->place = place_held_up(cascade, path);
        part = interval_part(&path->wait);
        if (path->parent)
            hop[-1].place = place_of(&part, part.stack);
    }
    return hops;
}

/* All that the user's function does in its libraries is one root. */
static const struct node *root_widen(const struct cascade *cascade, struct tree *tree,
                                     const struct node *root)
{
    for (guint i = 0; root && i < cascade->in_order->len; i++) {
        struct why_part part = interval_part(&((struct leaf *)cascade->in_order->pdata[i])->what);
        if (!part.stack || !node_is_under(tree_find(tree, &part), root))
            continue;
        const struct stack *user = stack_user_frame(node_stack(root, &part));
        while (user && root->depth > user->depth)
            root = root->parent;
        break;
    }
    return root;
}

/* Takes the waits for a CPU of a thread that was computing, and returns their time. */
static double take_queued_ns(struct cascade *cascade, const struct thread *thread)
{
    double time_ns = 0;
    for (guint i = 0; i < cascade->in_order->len; i++) {
        struct leaf *leaf = cascade->in_order->pdata[i];
        const struct path *path = leaf->path;
        bool is_rival = path && path->is_starved && path->via == LINK_PREEMPTION;
        if (leaf->is_taken || !path || (is_rival ? path->parent : path)->thread != thread ||
            !(is_rival || leaf->what.kind == WHY_RUNNABLE))
            continue;
        leaf->is_taken = true;
        time_ns += leaf->time_ns[true];
    }
    return time_ns;
}

bool cascade_take_chain(struct cascade *cascade, double min_share, struct why_chain *chain)
{
    struct tree *tree = tree_new();
    const struct node *root = root_choose(cascade, tree);
    const struct node *wide = root_widen(cascade, tree, root);
    struct tally paths = {0};
    struct tally leaves = {0};
    double root_ns = 0;
    g_autoptr(GPtrArray) under = g_ptr_array_new();
    g_autoptr(GHashTable) threads = g_hash_table_new(NULL, NULL);
    for (guint i = 0; root && i < cascade->in_order->len; i++) {
        struct leaf *leaf = cascade->in_order->pdata[i];
        struct why_part part = interval_part(&leaf->what);
        if (leaf->is_taken || leaf->time_ns[true] <= 0 ||
            !node_is_under(tree_find(tree, &part), wide))
            continue;
        leaf->is_taken = true;
        root_ns += leaf->time_ns[true];
        if (!node_is_under(tree_find(tree, &part), root))
            continue;
        tally_add(&paths, leaf->path, NULL, leaf->time_ns[true]);
        g_ptr_array_add(under, leaf);
        g_hash_table_add(threads, leaf->path ? (void *)leaf->path->thread : NULL);
    }
    for (guint i = 0; i < under->len; i++) {
        const struct leaf *leaf = under->pdata[i];
        if (leaf->path == paths.most.key)
            tally_add(&leaves, leaf, NULL, leaf->time_ns[true]);
    }
    const struct leaf *leaf = leaves.most.key;
    double share = MIN(root_ns / MAX(cascade->slow_ns, 1), 1);
    double queued_share = 0;
    if (leaf && leaf->path && leaf->what.kind == WHY_CPU)
        queued_share =
            MIN(take_queued_ns(cascade, leaf->path->thread) / MAX(cascade->slow_ns, 1), 1 - share);
    bool is_distinct =
        leaf && leaf->evidence == EVIDENCE_CPU_SAMPLE && leaf->path->via != LINK_PREEMPTION &&
        share * cascade->added_ns[true] >= DISTINCT_SAMPLES * (double)cascade->period_ns &&
        wide->weight.slow_ns >= DISTINCT_RATIO * wide->weight.typical_ns &&
        share >= DISTINCT_MIN_SHARE;
    bool is_found = leaf && (is_distinct || share + queued_share >= min_share);
    if (is_found) {
        const struct path *first = leaf->path ?: &cascade->own;
        while (first->parent)
            first = first->parent;
        *chain =
            (struct why_chain){.hops = hops_to(cascade, leaf, root),
                               .example = leaf->example,
                               .wait_ns = first->slow_ns / (double)MAX(first->slow_instances, 1),
                               .share = share,
                               .queued_share = queued_share,
                               .is_distinct = is_distinct,
                               .other_threads = g_hash_table_size(threads) - 1,
                               .is_circle = leaf->is_circle};
    }
    tally_clear(&paths);
    tally_clear(&leaves);
    tree_free(tree);
    return is_found;
}

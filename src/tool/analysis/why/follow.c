/* Every hop lies within the wait before it, so the instances' own time is all that must be indexed.
 *
 * Time that no link leads on from is a leaf. Timed calls and long waits count as they are. The rest
 * is room: CPU samples are instants, which estimate its use without bias, and only room that they
 * surely cannot fill goes to brief sampled waits, whose extent is a guess.
 */
#include "tool/analysis/why/follow.h"

#include "tool/analysis/tally.h"
#include "tool/analysis/why/tree.h"
#include "tool/util/each.h"

enum {
    NODES_MAX = 100000, /* paths and leaves */
    STEPS_MAX = 2000000,
    SURE_WAIT_PERIODS = 2,
    /* On a shared core a busy thread is also runnable for about as long. Its own stack is more
     * useful, so the wait for a CPU wins only if it is this many times longer. */
    STARVED_TIMES = 3,
};

/* The hops that lead to a thread. */
struct path {
    const struct path *parent;
    const struct thread *thread;
    enum hop_basis basis;
    enum link_kind via;
    struct interval wait; /* the parent's; only its stack tells paths apart */

    const char *object;
    guint hops;
    bool is_starved; /* it begins with a wait for a CPU, some way down */
    double slow_ns;
    uint64_t slow_instances;
    const struct why_instance *last_instance;
};

enum evidence {
    EVIDENCE_EXACT,
    EVIDENCE_CPU_SAMPLE,
    EVIDENCE_BRIEF_WAIT,
    EVIDENCE_ROOM,
    EVIDENCE_COUNT
};

struct leaf {
    const struct path *path; /* NULL for the cause's own wait for a peer */
    enum evidence evidence;
    struct interval what; /* only its kind and stack tell leaves apart */
    const char *peer;
    enum link_kind peer_via;

    bool is_circle;
    bool is_taken;
    double time_ns[2]; /* by is_slow; once finished, a mean over the instances */
};

struct following {
    struct links *links;
    const struct intervals *intervals;
    guint max_hops;
    GHashTable *paths; /* two sets */
    GHashTable *leaves;
    GPtrArray *in_order; /* of leaves, so that ties fall the same way each time */
    const struct why_instance *instance;
    uint64_t steps;
    bool is_cut_short;
    double added_ns[2];
    int64_t period_ns; /* the longest */
    double slow_ns;    /* the cause's */
    struct path own;   /* counts the waits for peers */
};

/* A stretch of one thread's time. */
struct stretch {
    const struct path *path;
    const struct thread *thread;
    int64_t from_ns;
    int64_t to_ns;
    struct link_request request;
    const struct stack *waker_stack;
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
           a->what.stack == b->what.stack && g_strcmp0(a->peer, b->peer) == 0;
}

struct following *following_new(struct links *links, const struct intervals *intervals,
                                guint max_hops)
{
    struct following following = {
        .links = links,
        .intervals = intervals,
        .max_hops = max_hops,
        .paths = g_hash_table_new_full(path_hash, path_equal, g_free, NULL),
        .leaves = g_hash_table_new(leaf_hash, leaf_equal),
        .in_order = g_ptr_array_new_with_free_func(g_free),
    };
    return g_memdup2(&following, sizeof following);
}

void following_free(struct following *following)
{
    g_hash_table_destroy(following->paths);
    g_hash_table_destroy(following->leaves);
    g_ptr_array_unref(following->in_order);
    g_free(following);
}

/* NULL if there is no room for another. */
static void *intern(struct following *following, GHashTable *set, const void *like, size_t bytes)
{
    void *found = g_hash_table_lookup(set, like);
    if (found)
        return found;
    if (g_hash_table_size(set) == NODES_MAX) {
        following->is_cut_short = true;
        return NULL;
    }
    found = g_memdup2(like, bytes);
    g_hash_table_add(set, found);
    if (set == following->leaves)
        g_ptr_array_add(following->in_order, found);
    return found;
}

static void add_leaf(struct following *following, struct leaf like, int64_t time_ns)
{
    struct leaf *leaf =
        time_ns > 0 ? intern(following, following->leaves, &like, sizeof like) : NULL;
    following->steps++;
    if (leaf)
        leaf->time_ns[following->instance->is_slow] += (double)time_ns;
}

static void path_count(struct path *path, const struct why_instance *instance, int64_t time_ns)
{
    if (!instance->is_slow)
        return;
    path->slow_ns += (double)time_ns;
    path->slow_instances += path->last_instance != instance;
    path->last_instance = instance;
}

/* What the thread did itself. With a context, only what it did in that. */
static void add_activity(struct following *following, struct stretch at, uint64_t context)
{
    int64_t period_ns = thread_period_ns(at.thread);
    int64_t room_ns = context == 0 ? at.to_ns - at.from_ns : 0;
    following->period_ns = MAX(following->period_ns, period_ns);
    /* Whoever had the CPU was running, whatever a sampled wait suggests. */
    bool was_running = at.path->basis == HOP_LINK && at.path->via == LINK_PREEMPTION;
    INTERVALS_EACH(wait, intervals_waits(following->intervals, at.thread, at.from_ns, at.to_ns)) {
        int64_t time_ns = interval_overlap_ns(wait, at.from_ns, at.to_ns);
        if (was_running || (context != 0 && wait->context != context))
            continue;
        if (wait->source == SOURCE_TIMED_CALL || time_ns >= SURE_WAIT_PERIODS * period_ns) {
            add_leaf(following, (struct leaf){at.path, EVIDENCE_EXACT, .what = *wait}, time_ns);
            room_ns -= context == 0 ? time_ns : 0;
        } else if (at.to_ns - at.from_ns >= period_ns) {
            add_leaf(following, (struct leaf){at.path, EVIDENCE_BRIEF_WAIT, .what = *wait},
                     time_ns);
        }
    }
    INTERVALS_EACH(sample, intervals_cpu(following->intervals, at.thread, at.from_ns, at.to_ns)) {
        if (context != 0 && sample->context != context)
            continue;
        add_leaf(following, (struct leaf){at.path, EVIDENCE_CPU_SAMPLE, .what = *sample},
                 sample->weight_ns);
        room_ns += context != 0 ? MIN(sample->weight_ns, at.to_ns - at.from_ns) : 0;
    }
    struct interval unseen = {.kind = was_running ? WHY_CPU : WHY_OTHER, .stack = at.waker_stack};
    add_leaf(following, (struct leaf){at.path, EVIDENCE_ROOM, .what = unseen}, room_ns);
}

/* The lower, the more it is believed; -1 if it is about another request. */
static int link_rank(const struct link *link, struct link_request request)
{
    if (link->waiter_request.is_known &&
        !(request.is_known && request.start_ns == link->waiter_request.start_ns))
        return -1;
    if (link->kind == LINK_STOP)
        return 0;
    if (link->waiter_request.is_known)
        return 1;
    return link->kind == LINK_PREEMPTION ? 2 : link->waker ? 3 : 4;
}

/* What keeps a thread from running is never the reason for another kind of wait. */
static bool link_fits(const struct link *link, enum why_kind kind)
{
    return (link->kind == LINK_PREEMPTION) == (kind == WHY_RUNNABLE) &&
           (link->kind == LINK_STOP) == (kind == WHY_STOPPED);
}

/* An array of struct claim. `own` is NULL past the first hop. */
static GArray *links_within(struct following *following, struct stretch at,
                            const struct why_part *own)
{
    g_autoptr(GArray) claims = g_array_new(false, false, sizeof(struct claim));
    SPANS_EACH(span, links_of_waiter(following->links, at.thread), at.from_ns, at.to_ns) {
        const struct link *link = span->item;
        struct claim claim = {MAX(link->start_ns, at.from_ns), MIN(link->end_ns, at.to_ns), link,
                              link_rank(link, at.request)};
        following->steps++;
        if (claim.rank >= 0 && claim.end_ns > claim.start_ns && link->waker != at.thread &&
            (!own || link_fits(link, own->kind)))
            g_array_append_val(claims, claim);
    }
    return claims_settle(claims);
}

/* The recorded wait that has most of the stretch, or one that the link implies. */
static struct interval wait_during(const struct following *following, struct stretch at,
                                   const struct link *link)
{
    struct interval most = {.kind = link->kind == LINK_PREEMPTION  ? WHY_RUNNABLE
                                    : link->kind == LINK_STOP      ? WHY_STOPPED
                                    : link->kind <= LINK_FILE_LOCK ? WHY_LOCK
                                                                   : WHY_OTHER};
    int64_t most_ns = 0;
    INTERVALS_EACH(wait, intervals_waits(following->intervals, at.thread, at.from_ns, at.to_ns)) {
        int64_t time_ns = interval_overlap_ns(wait, at.from_ns, at.to_ns);
        if (time_ns > most_ns && link_fits(link, wait->kind)) {
            most = *wait;
            most_ns = time_ns;
        }
    }
    return most;
}

static bool is_on_path(const struct following *following, const struct path *path,
                       const struct thread *thread)
{
    for (; path; path = path->parent) {
        if (path->thread == thread)
            return true;
    }
    return thread == following->instance->thread;
}

static struct path *path_extend(struct following *following, struct path like, int64_t time_ns)
{
    const struct path *parent = like.parent;
    like.hops = parent ? parent->hops + 1 : 1;
    like.is_starved =
        parent && (parent->is_starved || (like.basis == HOP_LINK && like.via == LINK_PREEMPTION));
    struct path *path = intern(following, following->paths, &like, sizeof like);
    if (path)
        path_count(path, following->instance, time_ns);
    return path;
}

static void follow(struct following *following, struct stretch at);

static void follow_link(struct following *following, struct stretch at, const struct link *link)
{
    int64_t time_ns = at.to_ns - at.from_ns;
    struct interval wait = at.path ? wait_during(following, at, link) : (struct interval){0};
    bool is_circle = link->waker && is_on_path(following, at.path, link->waker);
    if (!link->waker || is_circle || (at.path && at.path->hops >= following->max_hops)) {
        if (!at.path && !link->peer)
            return;
        if (!at.path)
            path_count(&following->own, following->instance, time_ns);
        add_leaf(following,
                 (struct leaf){at.path, EVIDENCE_EXACT, wait, link->waker ? NULL : link->peer,
                               link->kind, .is_circle = is_circle && link->kind <= LINK_FILE_LOCK},
                 time_ns);
        return;
    }
    struct path like = {at.path, link->waker, HOP_LINK, link->kind, wait, .object = link->object};
    struct stretch next = {path_extend(following, like, time_ns),
                           link->waker,
                           at.from_ns,
                           at.to_ns,
                           link->waker_request,
                           link->waker_stack};
    if (!next.path)
        return;
    if (link->kind == LINK_STOP) /* what the sender does afterwards is beside the point */
        add_leaf(following,
                 (struct leaf){next.path, EVIDENCE_ROOM,
                               .what = {.kind = WHY_OTHER, .stack = link->waker_stack}},
                 time_ns);
    else if (link->kind == LINK_PREEMPTION)
        add_activity(following, next, 0);
    else
        follow(following, next);
}

static struct stretch stretch_cut(struct stretch at, int64_t from_ns, int64_t to_ns)
{
    at.from_ns = from_ns;
    at.to_ns = to_ns;
    return at;
}

static void follow(struct following *following, struct stretch at)
{
    if (following->steps > STEPS_MAX) {
        following->is_cut_short = true;
        return;
    }
    g_autoptr(GArray) claims = links_within(following, at, NULL);
    int64_t now_ns = at.from_ns;
    for (guint i = 0; i < claims->len; i++) {
        const struct claim *claim = &g_array_index(claims, struct claim, i);
        if (claim->start_ns > now_ns)
            add_activity(following, stretch_cut(at, now_ns, claim->start_ns), 0);
        follow_link(following, stretch_cut(at, claim->start_ns, claim->end_ns), claim->item);
        now_ns = claim->end_ns;
    }
    if (at.to_ns > now_ns)
        add_activity(following, stretch_cut(at, now_ns, at.to_ns), 0);
}

static int64_t time_in_context(const struct following *following, struct stretch at,
                               uint64_t context)
{
    int64_t time_ns = 0;
    INTERVALS_EACH(wait, intervals_waits(following->intervals, at.thread, at.from_ns, at.to_ns))
        time_ns += wait->context == context ? interval_overlap_ns(wait, at.from_ns, at.to_ns) : 0;
    INTERVALS_EACH(sample, intervals_cpu(following->intervals, at.thread, at.from_ns, at.to_ns))
        time_ns += sample->context == context ? sample->weight_ns : 0;
    return MIN(time_ns, at.to_ns - at.from_ns);
}

/* Without a link, whoever worked in the instance's context is taken to have been waited for. */
static void follow_context(struct following *following, const struct why_part *part)
{
    const struct why_instance *instance = part->instance;
    const GPtrArray *threads = intervals_threads(following->intervals);
    for (guint i = 0; i < threads->len; i++) {
        struct stretch at = {NULL, threads->pdata[i], part->start_ns, .to_ns = part->end_ns};
        if (at.thread->process != instance->thread->process || at.thread == part->carrier)
            continue;
        int64_t time_ns = time_in_context(following, at, instance->context);
        struct path like = {.thread = at.thread, .basis = HOP_CONTEXT};
        at.path = time_ns > 0 ? path_extend(following, like, time_ns) : NULL;
        if (at.path)
            add_activity(following, at, instance->context);
    }
}

void following_add(struct following *following, const struct why_part *part)
{
    const struct why_instance *instance = following->instance = part->instance;
    if (following->steps > STEPS_MAX) {
        following->is_cut_short = true;
        return;
    }
    following->added_ns[instance->is_slow] += (double)(part->end_ns - part->start_ns);
    struct stretch at = {NULL, part->carrier ?: instance->thread, part->start_ns, part->end_ns,
                         .request = {true, instance->start_ns}};
    g_autoptr(GArray) claims = links_within(following, at, part);
    for (guint i = 0; i < claims->len; i++) {
        const struct claim *claim = &g_array_index(claims, struct claim, i);
        follow_link(following, stretch_cut(at, claim->start_ns, claim->end_ns), claim->item);
    }
    if (claims->len == 0 && instance->context != 0 &&
        (part->kind == WHY_OTHER || part->kind == WHY_PARKED || part->kind == WHY_IO))
        follow_context(following, part);
}

/* Turns the totals of each kind of evidence into the factors by which they share the room. */
static void room_share(double of[EVIDENCE_COUNT], double period_ns)
{
    double room_ns = of[EVIDENCE_ROOM];
    double cpu_ns = of[EVIDENCE_CPU_SAMPLE];
    double brief_ns = 0;
    if (room_ns - cpu_ns > 3 * sqrt(room_ns * period_ns))
        brief_ns = MIN(of[EVIDENCE_BRIEF_WAIT], room_ns - cpu_ns);
    else if (cpu_ns > 0)
        cpu_ns = room_ns;
    of[EVIDENCE_EXACT] = 1;
    of[EVIDENCE_CPU_SAMPLE] = cpu_ns / MAX(of[EVIDENCE_CPU_SAMPLE], 1);
    of[EVIDENCE_BRIEF_WAIT] = brief_ns / MAX(of[EVIDENCE_BRIEF_WAIT], 1);
    of[EVIDENCE_ROOM] = (room_ns - cpu_ns - brief_ns) / MAX(room_ns, 1);
}

static bool leaf_is_starved(const struct leaf *leaf)
{
    return leaf->path && leaf->path->is_starved;
}

bool following_finish(struct following *following, const struct why_cause *cause)
{
    following->slow_ns = cause->slow_ns;
    for (int is_slow = 0; is_slow < 2; is_slow++) {
        double of[2][EVIDENCE_COUNT] = {0}; /* by is_starved */
        for (guint i = 0; i < following->in_order->len; i++) {
            const struct leaf *leaf = following->in_order->pdata[i];
            of[leaf_is_starved(leaf)][leaf->evidence] += leaf->time_ns[is_slow];
        }
        room_share(of[false], (double)following->period_ns);
        room_share(of[true], (double)following->period_ns);
        double scale =
            (is_slow ? cause->slow_ns : cause->typical_ns) / MAX(following->added_ns[is_slow], 1);
        for (guint i = 0; i < following->in_order->len; i++) {
            struct leaf *leaf = following->in_order->pdata[i];
            leaf->time_ns[is_slow] *= scale * of[leaf_is_starved(leaf)][leaf->evidence];
        }
    }
    return !following->is_cut_short;
}

double following_linked_share(const struct following *following)
{
    double linked_ns = 0;
    for (guint i = 0; i < following->in_order->len; i++)
        linked_ns += ((const struct leaf *)following->in_order->pdata[i])->time_ns[true];
    return linked_ns / MAX(following->slow_ns, 1);
}

const struct thread *following_first_thread(const struct following *following, double *share)
{
    struct tally threads = {0};
    TABLE_EACH(entry, following->paths) {
        const struct path *path = entry.key;
        if (!path->parent)
            tally_add(&threads, path->thread, NULL, path->slow_ns);
    }
    *share = MIN(threads.most.time_ns / MAX(following->added_ns[true], 1), 1);
    tally_clear(&threads);
    return threads.most.key;
}

/* Choosing a root. */

static struct weight leaf_weight(const struct leaf *leaf)
{
    bool is_lesser = leaf_is_starved(leaf) || leaf->evidence == EVIDENCE_ROOM ||
                     (leaf->path && leaf->what.kind == WHY_RUNNABLE);
    double times = is_lesser ? STARVED_TIMES : 1;
    return (struct weight){.slow_ns = leaf->time_ns[true] / times,
                           .typical_ns = leaf->time_ns[false] / times};
}

static struct node *root_choose(const struct following *following, struct tree *tree)
{
    for (guint i = 0; i < following->in_order->len; i++) {
        const struct leaf *leaf = following->in_order->pdata[i];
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
static struct why_place place_held_up(const struct following *following, const struct path *path)
{
    struct tree *tree = tree_new();
    for (guint i = 0; i < following->in_order->len; i++) {
        const struct leaf *leaf = following->in_order->pdata[i];
        struct why_part part = interval_part(&leaf->what);
        if (leaf->path == path && leaf->what.kind == WHY_CPU)
            tree_add(tree, &part, (struct weight){.slow_ns = leaf->time_ns[true]});
    }
    const struct node *node = node_descend(&tree->roots[WHY_CPU]);
    struct why_place place = {.kind = WHY_RUNNABLE};
    for (guint i = 0; i < following->in_order->len && !place.stack; i++) {
        const struct leaf *leaf = following->in_order->pdata[i];
        struct why_part part = interval_part(&leaf->what);
        if (leaf->path == path && node_is_under(tree_find(tree, &part), node))
            place = place_of(&part, node_stack(node, &part));
    }
    tree_free(tree);
    place.kind = WHY_RUNNABLE;
    return place;
}

static GArray *hops_to(const struct following *following, const struct leaf *leaf,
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
            hop->place = place_held_up(following, path);
        part = interval_part(&path->wait);
        if (path->parent)
            hop[-1].place = place_of(&part, part.stack);
    }
    return hops;
}

bool following_take_chain(struct following *following, double min_share, struct why_chain *chain)
{
    struct tree *tree = tree_new();
    const struct node *root = root_choose(following, tree);
    struct tally paths = {0};
    struct tally leaves = {0};
    g_autoptr(GPtrArray) under = g_ptr_array_new();
    g_autoptr(GHashTable) threads = g_hash_table_new(NULL, NULL);
    for (guint i = 0; root && i < following->in_order->len; i++) {
        struct leaf *leaf = following->in_order->pdata[i];
        struct why_part part = interval_part(&leaf->what);
        if (leaf->is_taken || leaf->time_ns[true] <= 0 ||
            !node_is_under(tree_find(tree, &part), root))
            continue;
        leaf->is_taken = true;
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
    double share = MIN(paths.total_ns / MAX(following->slow_ns, 1), 1);
    bool is_found = leaf && share >= min_share;
    if (is_found) {
        const struct path *first = leaf->path ?: &following->own;
        while (first->parent)
            first = first->parent;
        *chain =
            (struct why_chain){.hops = hops_to(following, leaf, root),
                               .wait_ns = first->slow_ns / (double)MAX(first->slow_instances, 1),
                               .share = share,
                               .other_threads = g_hash_table_size(threads) - 1,
                               .is_circle = leaf->is_circle};
    }
    tally_clear(&paths);
    tally_clear(&leaves);
    tree_free(tree);
    return is_found;
}

/* Every hop lies within the wait before it, so the instances' own time is all that must be indexed.
 */
#include "tool/analysis/why/follow.h"

enum {
    STEPS_MAX = 5000000,
    REPEAT_GAP_NS = 2000000, /* between two tries, if they are no longer themselves */
    REPEAT_GAP_MAX_NS = 20000000,
    REPEATED_RANK = 5,     /* after any of link_rank() */
    SURE_WAIT_PERIODS = 2, /* of a sampled wait, whose ends are known only to a period */
};

struct following {
    struct links *links;
    const struct intervals *intervals;
    guint max_hops;
    struct cascade *cascade;
    const struct why_instance *instance;
    uint64_t steps;
    bool is_cut_short;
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

/* A server that was waiting before it was asked seems to go on waiting until it gets a CPU. */
static bool awaits_work(struct stretch at, const struct interval *wait)
{
    bool is_asked =
        at.path->basis == HOP_LINK && at.path->via >= LINK_CONDITION && at.path->via <= LINK_SOCKET;
    return is_asked &&
           (wait->kind == WHY_OTHER ||
            (wait->kind == WHY_IO && wait->start_ns < at.from_ns && call_awaits_input(wait->call)));
}

/* Whether the call had been woken by then, so that all it still lacked was a CPU. */
static bool was_woken(struct following *following, struct stretch at, const struct interval *wait)
{
    int64_t time_ns = MAX(wait->start_ns, at.from_ns);
    if (wait->source != SOURCE_TIMED_CALL || wait->kind == WHY_LOCK)
        return false;
    SPANS_EACH(span, links_of_waiter(following->links, at.thread), wait->start_ns, time_ns) {
        const struct link *link = span->item;
        if (link->waker && link->kind >= LINK_CONDITION && link->kind <= LINK_SOCKET &&
            link->end_ns > wait->start_ns && link->end_ns <= time_ns &&
            !link->waiter_request.is_known)
            return true;
    }
    return false;
}

/* What the thread did itself. With a context, only what it did in that. */
static void add_activity(struct following *following, struct stretch at, uint64_t context)
{
    int64_t period_ns = thread_period_ns(at.thread);
    int64_t room_ns = context == 0 ? at.to_ns - at.from_ns : 0;
    /* Whoever had the CPU was running, whatever a sampled wait suggests. */
    bool was_running = at.path->basis == HOP_LINK && at.path->via == LINK_PREEMPTION;
    INTERVALS_EACH(wait, intervals_waits(following->intervals, at.thread, at.from_ns, at.to_ns)) {
        int64_t time_ns = interval_overlap_ns(wait, at.from_ns, at.to_ns);
        following->steps++;
        if (was_running || (context != 0 && wait->context != context))
            continue;
        if (wait->source == SOURCE_TIMED_CALL || time_ns >= SURE_WAIT_PERIODS * period_ns) {
            struct leaf leaf = {at.path, EVIDENCE_EXACT, .what = *wait};
            if (was_woken(following, at, wait))
                leaf.what = (struct interval){.kind = WHY_RUNNABLE, .source = SOURCE_SCHEDULER};
            else
                leaf.was_idle = awaits_work(at, wait);
            cascade_add_leaf(following->cascade, leaf, time_ns);
            room_ns -= context == 0 ? time_ns : 0;
        } else if (at.to_ns - at.from_ns >= period_ns) {
            cascade_add_leaf(following->cascade,
                             (struct leaf){at.path, EVIDENCE_BRIEF_WAIT, .what = *wait}, time_ns);
        }
    }
    INTERVALS_EACH(sample, intervals_cpu(following->intervals, at.thread, at.from_ns, at.to_ns)) {
        following->steps++;
        if (context != 0 && sample->context != context)
            continue;
        cascade_add_leaf(following->cascade,
                         (struct leaf){at.path, EVIDENCE_CPU_SAMPLE, .what = *sample},
                         sample->weight_ns);
        room_ns += context != 0 ? MIN(sample->weight_ns, at.to_ns - at.from_ns) : 0;
    }
    struct interval unseen = {.kind = was_running ? WHY_CPU : WHY_OTHER, .stack = at.waker_stack};
    cascade_add_leaf(following->cascade, (struct leaf){at.path, EVIDENCE_ROOM, .what = unseen},
                     room_ns);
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

static const struct link *link_that_ended(struct following *following, struct stretch at,
                                          const struct interval *wait)
{
    SPANS_EACH(span, links_of_waiter(following->links, at.thread), wait->start_ns + 1,
               wait->end_ns - 1) {
        const struct link *link = span->item;
        if (link->kind < LINK_START && link_rank(link, at.request) >= 0)
            return link;
    }
    return NULL;
}

/* The timed call at the same place that follows at once, or NULL. */
static const struct interval *wait_repeated(const struct following *following, struct stretch at,
                                            const struct interval *wait)
{
    int64_t end_ns = wait->end_ns;
    INTERVALS_EACH(next, intervals_waits(following->intervals, at.thread, end_ns, INT64_MAX)) {
        if (next->start_ns - end_ns >
            CLAMP(wait->end_ns - wait->start_ns, REPEAT_GAP_NS, REPEAT_GAP_MAX_NS))
            return NULL;
        if (next->source == SOURCE_TIMED_CALL)
            return next->stack == wait->stack ? next : NULL;
        end_ns = next->end_ns;
    }
    return NULL;
}

/* A wait that a timeout or a stray signal ends is made again, and is all for whoever ends the last.
 */
static void claim_repeated_waits(struct following *following, struct stretch at,
                                 const struct why_part *own, GArray *claims)
{
    const struct interval *last = NULL;
    const struct link *link = NULL;
    INTERVALS_EACH(wait, intervals_waits(following->intervals, at.thread, at.from_ns, at.to_ns)) {
        if (wait->source != SOURCE_TIMED_CALL || !wait->stack || wait->kind == WHY_SLEEP)
            continue;
        if (!last || wait > last) {
            const struct interval *next = wait;
            for (link = NULL; next && !link && ++following->steps < STEPS_MAX;
                 next = wait_repeated(following, at, last))
                link = link_that_ended(following, at, last = next);
        }
        if (link && wait < last && !link->waiter_request.is_known && link->waker != at.thread &&
            (!own || link_fits(link, own->kind)))
            g_array_append_vals(claims,
                                &(struct claim){MAX(wait->start_ns, at.from_ns),
                                                MIN(wait->end_ns, at.to_ns), link, REPEATED_RANK},
                                1);
    }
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
    claim_repeated_waits(following, at, own, claims);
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

static void follow(struct following *following, struct stretch at);

static void follow_link(struct following *following, struct stretch at, const struct link *link)
{
    int64_t time_ns = at.to_ns - at.from_ns;
    struct interval wait = at.path ? wait_during(following, at, link) : (struct interval){0};
    if (!at.path && link->kind == LINK_PREEMPTION)
        wait.kind = WHY_RUNNABLE;
    bool is_circle = link->waker && is_on_path(following, at.path, link->waker);
    if (!link->waker || is_circle || (at.path && at.path->hops >= following->max_hops)) {
        if (!at.path && !link->peer)
            return;
        cascade_add_leaf(following->cascade,
                         (struct leaf){at.path, EVIDENCE_EXACT, wait,
                                       link->waker ? NULL : link->peer, link->kind,
                                       .is_circle = is_circle && link->kind <= LINK_FILE_LOCK},
                         time_ns);
        return;
    }
    struct path like = {at.path,
                        link->waker,
                        HOP_LINK,
                        link->kind,
                        wait,
                        .object = link->object,
                        .from_ns = at.from_ns,
                        .to_ns = at.to_ns};
    struct stretch next = {cascade_add_path(following->cascade, like, time_ns),
                           link->waker,
                           at.from_ns,
                           at.to_ns,
                           link->waker_request,
                           link->waker_stack};
    if (!next.path)
        return;
    if (link->kind == LINK_STOP) /* what the sender does afterwards is beside the point */
        cascade_add_leaf(following->cascade,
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

/* A thread that did not exist yet waited for its creator. Returns when its own time begins. */
static int64_t follow_before_start(struct following *following, struct stretch at)
{
    int64_t start_ns = CLAMP(at.thread->start_ns, at.from_ns, at.to_ns);
    const struct thread *parent = at.thread->parent;
    if (start_ns > at.from_ns && parent && !parent->is_fiber &&
        !is_on_path(following, at.path, parent))
        follow_link(following, stretch_cut(at, at.from_ns, start_ns),
                    &(struct link){.kind = LINK_START,
                                   .waiter = at.thread,
                                   .waker = parent,
                                   .waker_stack = at.thread->creating_stack});
    return start_ns;
}

static void follow(struct following *following, struct stretch at)
{
    if (following->steps > STEPS_MAX) {
        following->is_cut_short = true;
        return;
    }
    at.from_ns = follow_before_start(following, at);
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
        struct path like = {
            .thread = at.thread, .basis = HOP_CONTEXT, .from_ns = at.from_ns, .to_ns = at.to_ns};
        at.path = time_ns > 0 ? cascade_add_path(following->cascade, like, time_ns) : NULL;
        if (at.path)
            add_activity(following, at, instance->context);
    }
}

static void follow_part(struct following *following, const struct why_part *part)
{
    const struct why_instance *instance = following->instance = part->instance;
    if (following->steps > STEPS_MAX) {
        following->is_cut_short = true;
        return;
    }
    cascade_begin_part(following->cascade, part);
    struct stretch at = {NULL, part->carrier ?: instance->thread, part->start_ns, part->end_ns,
                         .request = {true, instance->start_ns}};
    g_autoptr(GArray) claims = links_within(following, at, part);
    for (guint i = 0; i < claims->len; i++) {
        const struct claim *claim = &g_array_index(claims, struct claim, i);
        follow_link(following, stretch_cut(at, claim->start_ns, claim->end_ns), claim->item);
    }
    if (claims->len == 0 && part_may_await_helper(part))
        follow_context(following, part);
}

bool follow_parts(const GPtrArray *parts, struct links *links, const struct intervals *intervals,
                  guint max_hops, struct cascade *cascade)
{
    struct following following = {links, intervals, max_hops, .cascade = cascade};
    for (guint i = 0; i < parts->len; i++) {
        const struct why_part *part = parts->pdata[i];
        if (part->source != SOURCE_CPU_SAMPLE)
            follow_part(&following, part);
    }
    return !following.is_cut_short;
}

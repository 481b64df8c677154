/* Threads are polled at different moments, so "A waits for B, and B for A" proves nothing yet.
 *
 * A thread is bound to a holder only if it waits without a timeout, and the lock was read during a
 * call of the holder's that has not returned. The holder then has the lock for all of its own
 * call, so this call returns only after that one. In a cycle of such wait-for edges none can return
 * first.
 */
#include "tool/analysis/hangs.h"

#include "tool/analysis/idle.h"
#include "tool/analysis/order.h"

const struct hang *hangs_find(const struct hangs *hangs, const struct thread *thread)
{
    return g_hash_table_lookup(hangs->by_thread, thread);
}

static struct hang *hang_at(const struct hangs *hangs, guint index)
{
    return &g_array_index(hangs->all, struct hang, index);
}

static bool is_endless(const struct blocked_thread *wait)
{
    return wait->is_holder_confirmed && !(wait->blocker.flags & BLOCKER_HAS_TIMEOUT);
}

static bool has_lost_holder(const struct blocked_thread *wait)
{
    const struct thread *holder = wait->holder;
    if (wait->blocker.flags & BLOCKER_HOLDER_IS_GONE)
        return true;
    /* One that was not found has exited if the recording saw it end. */
    return wait->blocker.flags & BLOCKER_HOLDER_IS_UNSEEN && holder &&
           (holder->process->fate == FATE_EXITED || holder->process->fate == FATE_KILLED ||
            holder->end_ns < holder->process->end_ns);
}

static struct hang *bound_to(const struct hangs *hangs, const struct hang *hang)
{
    const struct blocked_thread *wait = &hang->wait;
    struct hang *holder = g_hash_table_lookup(hangs->by_thread, wait->holder);
    if (!holder || !is_endless(wait) || hang->has_lost_holder)
        return NULL;
    if (wait->blocker.kind == BLOCKER_JOIN) /* a thread keeps its joiner for all of its life */
        return holder;
    if (holder->wait.blocked_ns > wait->held_from_ns || holder->wait.seen_ns < wait->held_to_ns)
        return NULL;
    return holder == hang && wait->blocker.flags & BLOCKER_IS_HANDED_OVER ? NULL : holder;
}

static struct deadlock *deadlock_add(struct hangs *hangs, bool is_cycle, int64_t since_ns)
{
    struct deadlock deadlock = {hangs->deadlocks->len + 1, is_cycle, since_ns, g_ptr_array_new()};
    g_array_append_val(hangs->deadlocks, deadlock);
    return &g_array_index(hangs->deadlocks, struct deadlock, deadlock.number - 1);
}

static void deadlock_join(struct deadlock *deadlock, struct hang *hang)
{
    hang->deadlock = deadlock->number;
    g_ptr_array_add(deadlock->members, hang);
    deadlock->since_ns = deadlock->is_cycle ? MAX(deadlock->since_ns, hang->wait.start_ns)
                                            : MIN(deadlock->since_ns, hang->wait.start_ns);
}

static void find_lost_holders(struct hangs *hangs)
{
    g_autoptr(GHashTable) numbers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (guint i = 0; i < hangs->all->len; i++) {
        struct hang *hang = hang_at(hangs, i);
        if (!hang->has_lost_holder || !is_endless(&hang->wait))
            continue;
        char *lock = g_strdup_printf("%u %" G_GUINT64_FORMAT, hang->wait.thread->process->index,
                                     hang->wait.blocker.address);
        guint number = GPOINTER_TO_UINT(g_hash_table_lookup(numbers, lock))
                           ?: deadlock_add(hangs, false, INT64_MAX)->number;
        g_hash_table_insert(numbers, lock, GUINT_TO_POINTER(number));
        deadlock_join(&g_array_index(hangs->deadlocks, struct deadlock, number - 1), hang);
    }
}

/* A thread has at most one wait-for edge, so a walk that revisits a thread has found a cycle. */
static void find_cycles(struct hangs *hangs)
{
    g_autofree guint *walks = g_new0(guint, hangs->all->len);
    for (guint walk = 1; walk <= hangs->all->len; walk++) {
        struct hang *first = hang_at(hangs, walk - 1);
        struct hang *at = first;
        for (; at && walks[at - hang_at(hangs, 0)] == 0; at = bound_to(hangs, at))
            walks[at - hang_at(hangs, 0)] = walk;
        if (at && walks[at - hang_at(hangs, 0)] == walk) {
            struct deadlock *deadlock = deadlock_add(hangs, true, INT64_MIN);
            for (; !at->deadlock; at = bound_to(hangs, at))
                deadlock_join(deadlock, at);
        }

        at = first;
        while (at && !at->deadlock && walks[at - hang_at(hangs, 0)] == walk)
            at = bound_to(hangs, at);
        uint32_t number = at ? at->deadlock ?: at->behind : 0;
        for (; number && first != at; first = bound_to(hangs, first))
            first->behind = number;
    }
}

/* Idle threads wait too, in great numbers, and would crowd out the rest. */
static int interest_of(const struct blocked_thread *wait)
{
    switch (wait->blocker.kind) {
    case BLOCKER_MUTEX:
    case BLOCKER_RWLOCK:
    case BLOCKER_FILE_LOCK:
    case BLOCKER_GIL:
        return 2;
    case BLOCKER_CONDITION:
    case BLOCKER_SEMAPHORE:
    case BLOCKER_FUTEX:
        return idle_place_of(wait->stack, IDLE_CALL_WAKE).verdict == IDLE_NO;
    case BLOCKER_JOIN:
    case BLOCKER_CHILD:
        return idle_place_of(wait->stack, IDLE_CALL_EXIT).verdict == IDLE_NO;
    case BLOCKER_ACCEPT:
    case BLOCKER_POLL:
    case BLOCKER_SIGNAL:
    case BLOCKER_SLEEP:
        return 0;
    default:
        return 1;
    }
}

static int compare_waits(const void *left, const void *right)
{
    const struct blocked_thread *a = left;
    const struct blocked_thread *b = right;
    return order_descending(interest_of(a), interest_of(b))
               ?: order_descending(a->seen_ns - a->start_ns, b->seen_ns - b->start_ns);
}

struct hangs *hangs_new(GArray *waits)
{
    /* A signal ends a stretch off the CPU, but not the call that the thread returns to. */
    for (guint i = 0; i < waits->len; i++) {
        struct blocked_thread *wait = &g_array_index(waits, struct blocked_thread, i);
        wait->start_ns = MIN(wait->start_ns, wait->blocked_ns);
    }
    g_array_sort(waits, compare_waits);
    struct hangs *hangs = g_new(struct hangs, 1);
    *hangs = (struct hangs){
        .all = g_array_new(false, true, sizeof(struct hang)),
        .deadlocks = g_array_new(false, false, sizeof(struct deadlock)),
        .by_thread = g_hash_table_new(NULL, NULL),
    };
    g_array_set_size(hangs->all, waits->len);
    for (guint i = 0; i < waits->len; i++) {
        struct hang *hang = hang_at(hangs, i);
        hang->wait = g_array_index(waits, struct blocked_thread, i);
        hang->has_lost_holder = has_lost_holder(&hang->wait);
        g_hash_table_insert(hangs->by_thread, (void *)hang->wait.thread, hang);
    }
    find_lost_holders(hangs);
    find_cycles(hangs);
    return hangs;
}

struct hangs *hangs_read(struct recording *recording, GError **error)
{
    g_autoptr(GArray) waits = blocked_threads_read(recording, error);
    return waits ? hangs_new(waits) : NULL;
}

void hangs_free(struct hangs *hangs)
{
    for (guint i = 0; i < hangs->deadlocks->len; i++)
        g_ptr_array_unref(g_array_index(hangs->deadlocks, struct deadlock, i).members);
    g_array_unref(hangs->deadlocks);
    g_array_unref(hangs->all);
    g_hash_table_destroy(hangs->by_thread);
    g_free(hangs);
}

bool hang_is_in_scope(const struct hang *hang, const struct scope *scope)
{
    const struct blocked_thread *wait = &hang->wait;
    return (scope_has_thread(scope, wait->thread) ||
            (wait->fiber && scope_has_thread(scope, wait->fiber))) &&
           scope->filter.to_ns >= wait->seen_ns;
}

/* A signal counts only if the wait's own record says that one ended it: the call took it, failed
 * with EINTR, read a signalfd, or left it pending for one. */
#include "tool/analysis/links/signals.h"

#include "tool/analysis/links/records.h"

#include <string.h>

/* Unless a wait names its sender, it must end soon after the signal. On a busy machine the woken
 * thread waits for a CPU, so "soon" is a share of the wait, within these bounds. */
enum {
    SOON_LEAST_NS = 1000000,
    SOON_MOST_NS = 50000000,
    LOOKS_MAX = 64,
};

enum target_kind {
    TO_PROCESS,
    TO_THREAD,
    TO_GROUP, /* whose members are not known, so the id is the sender's */
};

struct sending {
    enum target_kind to;
    uint32_t id;
    int64_t time_ns;
    const struct thread *thread;
    const struct stack *stack;
    int signal;
    bool is_within_process;
};

struct wait {
    const struct thread *thread;
    int64_t start_ns;
    int64_t end_ns;
    int signal;      /* 0 if unknown, like the next */
    uint32_t sender; /* a process */
};

struct signals {
    struct link_search *search;
    GArray *sendings;
    GArray *waits;
    struct wake_room room;
};

static void *begin(struct link_search *search)
{
    struct signals signals = {.search = search,
                              .sendings = g_array_new(false, false, sizeof(struct sending)),
                              .waits = g_array_new(false, false, sizeof(struct wait))};
    return g_memdup2(&signals, sizeof signals);
}

static void add_sending(struct signals *signals, const struct marker_event *marker)
{
    int64_t pid = field_number(marker, WAKE_FIELD_PID, INT64_MIN);
    int64_t tid = field_number(marker, WAKE_FIELD_TID, 0);
    if ((tid <= 0 && pid == INT64_MIN) ||
        !wake_room_take(&signals->room, signals->search, marker->start_ns))
        return;
    struct sending sending = {
        .to = tid > 0   ? TO_THREAD
              : pid > 0 ? TO_PROCESS
                        : TO_GROUP,
        .id = (uint32_t)(tid > 0   ? tid
                         : pid > 0 ? pid
                                   : marker->carrier->process->pid),
        .time_ns = marker->start_ns,
        .thread = marker->carrier,
        .stack = marker->stack,
        .signal = (int)field_number(marker, WAKE_FIELD_SIGNAL, 0),
        .is_within_process = pid == INT64_MIN,
    };
    g_array_append_val(signals->sendings, sending);
}

static bool is_interrupted(const struct marker_event *marker, uint32_t field)
{
    return g_strcmp0(field_text(marker, field), "EINTR") == 0;
}

static bool signal_has_ended(const struct marker_event *marker, enum call_kind kind,
                             struct wait *wait)
{
    if (kind == CALL_LOOP) {
        wait->signal = (int)field_number(marker, CALL_FIELD_PENDING_SIGNAL, 0);
        return wait->signal != 0 || field_number(marker, CALL_FIELD_READY, -1) < 0;
    }
    if (kind == CALL_SIGNAL && field_number(marker, CALL_FIELD_SIGNAL, 0) != 0) {
        wait->signal = (int)field_number(marker, CALL_FIELD_SIGNAL, 0);
        wait->sender = (uint32_t)field_number(marker, CALL_FIELD_ID, 0);
        return wait->sender != 0;
    }
    if (kind >= CALL_ACCEPT && kind <= CALL_CONNECT)
        return is_interrupted(marker, CALL_FIELD_ERROR) ||
               g_strcmp0(field_text(marker, CALL_FIELD_PATH), "anon_inode:[signalfd]") == 0;
    return is_interrupted(marker,
                          kind == CALL_FUTEX ? CALL_FIELD_LOCK_ERROR : CALL_FIELD_WAIT_ERROR);
}

static void add_marker(void *state, const struct marker_event *marker)
{
    struct signals *signals = state;
    enum wake_kind kind;
    enum call_kind call;
    if (wake_kind_of(marker, &kind)) {
        if (kind == WAKE_SIGNAL)
            add_sending(signals, marker);
    } else if (wanted_call_of(signals->search, marker, &call) && call != CALL_LOOP_BUSY) {
        struct wait wait = {marker->carrier, marker->start_ns, marker_end_ns(marker), 0, 0};
        if (signal_has_ended(marker, call, &wait))
            record_keep(signals->search, signals->waits, &wait);
    }
}

static int compare_sendings(const void *left, const void *right)
{
    const struct sending *a = left;
    const struct sending *b = right;
    return ORDER(a->to, b->to) ?: ORDER(a->id, b->id) ?: ORDER(a->time_ns, b->time_ns);
}

static bool sending_fits(const struct sending *sending, const struct wait *wait,
                         const struct thread_ids *ids)
{
    const struct process *from = sending->thread->process;
    const struct process *to = wait->thread->process;
    if ((wait->signal != 0 && sending->signal != wait->signal) ||
        (wait->sender != 0 && from->pid != wait->sender) ||
        (sending->is_within_process && from != to))
        return false;
    /* Another PID namespace can have the same id. */
    const struct thread *target = thread_ids_pick(ids, sending->id, sending->time_ns, from);
    return sending->to == TO_GROUP || (target && target->process == to);
}

/* The first that fits is what woke the thread. */
static const struct sending *sending_find(const struct signals *signals,
                                          const struct thread_ids *ids, const struct wait *wait,
                                          enum target_kind to, uint32_t id)
{
    int64_t soon_ns = CLAMP((wait->end_ns - wait->start_ns) / 2, SOON_LEAST_NS, SOON_MOST_NS);
    struct sending key = {.to = to, .id = id, .time_ns = wait->start_ns};
    if (wait->sender == 0 && wait->end_ns - wait->start_ns > soon_ns)
        key.time_ns = wait->end_ns - soon_ns;
    guint first = records_until(signals->sendings, &key, compare_sendings);
    key.time_ns = wait->end_ns;
    guint after = records_until(signals->sendings, &key, compare_sendings);
    const struct sending *found = NULL;
    for (guint i = after; i-- > first && after - i <= LOOKS_MAX;) {
        const struct sending *sending = &g_array_index(signals->sendings, struct sending, i);
        /* If the signal is not known, an earlier one may have been ignored or gone elsewhere. */
        if (sending_fits(sending, wait, ids) && (!found || wait->signal != 0))
            found = sending;
    }
    return found;
}

static struct link link_of(struct signals *signals, const struct thread_ids *ids,
                           const struct wait *wait)
{
    struct link link = {.kind = LINK_SIGNAL,
                        .waiter = wait->thread,
                        .start_ns = wait->start_ns,
                        .end_ns = wait->end_ns};
    const struct sending *sending =
        sending_find(signals, ids, wait, TO_THREAD, wait->thread->tid)
            ?: sending_find(signals, ids, wait, TO_PROCESS, wait->thread->process->pid);
    if (!sending && wait->sender != 0)
        sending = sending_find(signals, ids, wait, TO_GROUP, wait->sender);
    if (sending) {
        link.waker = sending->thread;
        link.waker_stack = sending->stack;
        link.end_ns = sending->time_ns;
        const char *name = sigabbrev_np(sending->signal);
        g_autofree char *text = name ? g_strconcat("SIG", name, NULL) : NULL;
        link.object = text ? g_string_chunk_insert_const(signals->search->texts, text) : NULL;
    } else if (wait->sender != 0) {
        g_autoptr(GPtrArray) known = thread_ids_find(ids, wait->sender, link.start_ns, link.end_ns);
        if (known->len == 0)
            link.peer = peer_named(signals->search, "process", wait->sender);
    }
    return link;
}

static void finish(void *state)
{
    struct signals *signals = state;
    struct thread_ids *ids = thread_ids_new(signals->search->recording);
    g_array_sort(signals->sendings, compare_sendings);
    guint count = 0;
    for (guint i = 0; i < signals->waits->len; i++) {
        const struct wait *wait = &g_array_index(signals->waits, struct wait, i);
        if (wake_room_covers(&signals->room, signals->search, wait->start_ns, wait->end_ns))
            link_keep(signals->search, &count, link_of(signals, ids, wait));
    }
    thread_ids_free(ids);
    g_array_unref(signals->sendings);
    g_array_unref(signals->waits);
    g_free(signals);
}

const struct link_source LINKS_OF_SIGNALS = {begin, add_marker, NULL, finish};

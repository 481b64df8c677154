#include "tool/analysis/links/stops.h"

#include "common/format/scheduling.h"
#include "tool/analysis/links/records.h"

#include <signal.h>

/* A thread needs a CPU to stop, so on a busy machine it does so this long after the signal. */
enum {
    DELAY_MAX_NS = 200000000
};

struct sending {
    uint32_t pid; /* of the target */
    int64_t time_ns;
    int signal;
    const struct thread *thread;
    const struct stack *stack;
};

struct stops {
    struct link_search *search;
    GArray *sendings;
    GArray *links; /* without their wakers */
};

static void *begin(struct link_search *search)
{
    struct stops stops = {search, g_array_new(false, false, sizeof(struct sending)),
                          g_array_new(false, false, sizeof(struct link))};
    return g_memdup2(&stops, sizeof stops);
}

static void add_marker(void *state, const struct marker_event *marker)
{
    struct stops *stops = state;
    enum wake_kind kind;
    if (!wake_kind_of(marker, &kind) || kind != WAKE_SIGNAL)
        return;
    int64_t signal = field_number(marker, WAKE_FIELD_SIGNAL, 0);
    int64_t pid = field_number(marker, WAKE_FIELD_PID, marker->carrier->process->pid);
    struct sending sending = {(uint32_t)pid, marker->start_ns, (int)signal, marker->carrier,
                              marker->stack};
    if (pid > 0 && (signal == SIGSTOP || signal == SIGTSTP || signal == SIGCONT))
        record_keep(stops->search, stops->sendings, &sending);
}

static void add_sample(void *state, const struct sample_event *sample)
{
    struct stops *stops = state;
    if (sample->state != SAMPLE_WAIT || g_strcmp0(sample->call, WAIT_CALL_STOPPED) != 0)
        return;
    struct link link = {.kind = LINK_STOP,
                        .waiter = sample->carrier ?: sample->thread,
                        .start_ns = sample->time_ns,
                        .end_ns = sample->time_ns + (int64_t)sample->weight_ns};
    if (!link.waiter->is_fiber && link_search_wants(stops->search, link.start_ns, link.end_ns))
        record_keep(stops->search, stops->links, &link);
}

static int compare_sendings(const void *left, const void *right)
{
    const struct sending *a = left;
    const struct sending *b = right;
    return ORDER(a->pid, b->pid) ?: ORDER(a->time_ns, b->time_ns);
}

/* The last signal before the middle of the stop, unless that was to continue. */
static const struct sending *sending_find(const struct stops *stops, const struct thread_ids *ids,
                                          const struct link *link)
{
    struct sending key = {.pid = link->waiter->process->pid,
                          .time_ns = link->start_ns + (link->end_ns - link->start_ns) / 2};
    guint after = records_until(stops->sendings, &key, compare_sendings);
    const struct sending *last =
        after > 0 ? &g_array_index(stops->sendings, struct sending, after - 1) : NULL;
    if (!last || last->pid != key.pid || last->signal == SIGCONT ||
        last->time_ns + DELAY_MAX_NS < link->start_ns)
        return NULL;
    const struct thread *target =
        thread_ids_pick(ids, last->pid, last->time_ns, last->thread->process);
    return target && target->process == link->waiter->process ? last : NULL;
}

static void finish(void *state)
{
    struct stops *stops = state;
    struct thread_ids *ids =
        stops->links->len > 0 ? thread_ids_new(stops->search->recording) : NULL;
    g_array_sort(stops->sendings, compare_sendings);
    guint count = 0;
    for (guint i = 0; i < stops->links->len; i++) {
        struct link link = g_array_index(stops->links, struct link, i);
        const struct sending *sending = sending_find(stops, ids, &link);
        if (!sending)
            continue;
        link.waker = sending->thread;
        link.waker_stack = sending->stack;
        link.object = sending->signal == SIGSTOP ? "SIGSTOP" : "SIGTSTP";
        link_keep(stops->search, &count, link);
    }
    g_clear_pointer(&ids, thread_ids_free);
    g_array_unref(stops->sendings);
    g_array_unref(stops->links);
    g_free(stops);
}

const struct link_source LINKS_OF_STOPS = {begin, add_marker, add_sample, finish};

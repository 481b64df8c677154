#include "tool/report/html/timeline/wakes.h"

#include "tool/analysis/order.h"

enum {
    BYTES_PER_WAKE = 60 /* of the budget */
};

struct wake {
    const struct link *link;
    uint32_t lane;
    bool is_in_window;
};

static const char *const DEEDS[LINK_KIND_COUNT] = {
    [LINK_LOCK] = "held the lock",
    [LINK_FILE_LOCK] = "held the file lock",
    [LINK_CONDITION] = "signalled the condition",
    [LINK_SEMAPHORE] = "posted the semaphore",
    [LINK_FUTEX] = "woke the futex",
    [LINK_EVENTFD] = "wrote to the eventfd",
    [LINK_PIPE] = "was at the other end of the pipe",
    [LINK_SOCKET] = "was at the other end of the socket",
    [LINK_SIGNAL] = "sent the signal",
    [LINK_EXIT] = "was awaited until it ended",
    [LINK_START] = "started the thread",
    [LINK_STOP] = "stopped the thread",
    [LINK_PREEMPTION] = "had the CPU",
};

static GArray *wakes_new(struct links *links, struct plan *plan)
{
    GArray *wakes = g_array_new(false, false, sizeof(struct wake));
    for (guint lane = 0; lane + 1 < plan->lanes->len; lane++) {
        const struct thread *thread = g_array_index(plan->lanes, struct lane, lane).thread;
        SPANS_EACH(span, links_of_waiter(links, thread), plan->source->from_ns,
                   plan->source->to_ns) {
            struct item wait = {
                .thread = thread, .start_ns = span->start_ns, .end_ns = span->end_ns};
            struct wake wake = {span->item, lane, plan_is_in_window(plan, &wait)};
            if (wake.link->waker || wake.link->peer)
                g_array_append_val(wakes, wake);
        }
    }
    return wakes;
}

static uint64_t length_of(const struct wake *wake)
{
    return (uint64_t)wake->link->end_ns - (uint64_t)wake->link->start_ns;
}

static int compare_by_interest(const void *left, const void *right)
{
    const struct wake *a = left;
    const struct wake *b = right;
    return order_descending(a->is_in_window, b->is_in_window)
               ?: order_descending(length_of(a), length_of(b));
}

static int compare_by_time(const void *left, const void *right)
{
    const struct wake *a = left;
    const struct wake *b = right;
    return order_ascending(a->lane, b->lane)
               ?: (a->link->start_ns > b->link->start_ns) - (a->link->start_ns < b->link->start_ns);
}

static void wake_pack(const struct link *link, const struct plan *plan, int64_t before_ns,
                      struct pack *pack)
{
    const struct thread *waker = link->waker;
    g_autofree char *text =
        g_strdup_printf("%s %s%s%s", waker ? waker->name : link->peer, DEEDS[link->kind],
                        link->object ? " " : "", link->object ?: "");
    pack_int(pack, COLUMN_STARTS, link->start_ns - before_ns);
    pack_uint(pack, COLUMN_LENGTHS, (uint64_t)(link->end_ns - link->start_ns));
    pack_uint(pack, COLUMN_LABELS, pack_name(pack, text));
    pack_uint(pack, COLUMN_NODES, waker && plan_lane(plan, waker)->thread ? waker->index + 1 : 0);
}

bool wakes_pack(struct links *links, struct plan *plan, struct pack *pack)
{
    bool has_all = links_finish(links) && !plan->all_windows;
    g_autoptr(GArray) wakes = wakes_new(links, plan);
    if (wakes->len > plan->budget_bytes / BYTES_PER_WAKE) {
        g_array_sort(wakes, compare_by_interest);
        g_array_set_size(wakes, (guint)(plan->budget_bytes / BYTES_PER_WAKE));
        has_all = false;
    }
    g_array_sort(wakes, compare_by_time);
    const struct wake *all = (const struct wake *)wakes->data;
    for (guint lane = 0, end = 0; lane + 1 < plan->lanes->len; lane++) {
        guint first = end;
        for (; end < wakes->len && all[end].lane == lane; end++)
            wake_pack(all[end].link, plan, end > first ? all[end - 1].link->start_ns : 0, pack);
        pack_uint(pack, COLUMN_SHAPE, end - first);
    }
    return has_all;
}

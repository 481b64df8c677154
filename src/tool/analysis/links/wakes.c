#include "tool/analysis/links/wakes.h"

#include "tool/analysis/timed_calls.h"
#include "tool/recording/read/recording.h"

struct wakes {
    struct link_search *search;
    struct timed_calls *calls;
};

static void *begin(struct link_search *search)
{
    struct wakes wakes = {search, timed_calls_new(search->recording, &FILTER_ALL)};
    return g_memdup2(&wakes, sizeof wakes);
}

static void add_marker(void *state, const struct marker_event *marker)
{
    struct wakes *wakes = state;
    enum call_kind kind;
    int64_t end_ns = marker->start_ns + marker->duration_ns;
    if (!call_kind_of(marker, &kind) || kind > CALL_RWLOCK ||
        !link_search_wants(wakes->search, marker->start_ns, end_ns))
        return;
    struct link link = {.kind = LINK_LOCK,
                        .waiter = marker->carrier,
                        .waker = timed_calls_holder(wakes->calls, marker),
                        .start_ns = marker->start_ns,
                        .end_ns = end_ns};
    if (wakes->search->found->len == LINK_RECORDS_MAX)
        wakes->search->is_cut_short = true;
    else if (link.waiter && link.waker)
        g_array_append_val(wakes->search->found, link);
}

static void finish(void *state)
{
    timed_calls_free(((struct wakes *)state)->calls);
    g_free(state);
}

const struct link_source LINKS_OF_WAKES = {begin, add_marker, NULL, finish};

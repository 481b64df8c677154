#include "tool/analysis/links/links.h"

#include "tool/analysis/links/descriptors.h"
#include "tool/analysis/links/exits.h"
#include "tool/analysis/links/file_locks.h"
#include "tool/analysis/links/open_waits.h"
#include "tool/analysis/links/scheduler.h"
#include "tool/analysis/links/signals.h"
#include "tool/analysis/links/stops.h"
#include "tool/analysis/links/wakes.h"

static const struct link_source *const SOURCES[] = {
    &LINKS_OF_WAKES,      &LINKS_OF_SIGNALS,   &LINKS_OF_EXITS, &LINKS_OF_FILE_LOCKS,
    &LINKS_OF_OPEN_WAITS, &LINKS_OF_SCHEDULER, &LINKS_OF_STOPS, &LINKS_OF_DESCRIPTORS,
};

struct links {
    struct link_search search;
    void *states[G_N_ELEMENTS(SOURCES)];
    struct spans *by_waiter; /* by thread index; NULL until they are finished */
};

struct links *links_new(const struct recording *recording, struct spans *windows)
{
    struct links *links = g_new0(struct links, 1);
    links->search = (struct link_search){.recording = recording,
                                         .windows = windows,
                                         .texts = g_string_chunk_new(4096),
                                         .found = g_array_new(false, false, sizeof(struct link))};
    for (size_t i = 0; i < G_N_ELEMENTS(SOURCES); i++)
        links->states[i] = SOURCES[i]->begin(&links->search);
    return links;
}

void links_free(struct links *links)
{
    if (!links->by_waiter)
        links_finish(links);
    for (guint i = 0; i < links->search.recording->threads->len; i++)
        spans_clear(&links->by_waiter[i]);
    g_free(links->by_waiter);
    g_array_unref(links->search.found);
    g_string_chunk_free(links->search.texts);
    g_free(links);
}

/* A link through such a thread could join the waits of different ones. */
static bool is_folded(const struct thread *thread, const struct thread *carrier)
{
    return thread->folded_count || (carrier && carrier->folded_count);
}

void links_add_marker(struct links *links, const struct marker_event *marker)
{
    if (is_folded(marker->thread, marker->carrier))
        return;
    for (size_t i = 0; i < G_N_ELEMENTS(SOURCES); i++) {
        if (SOURCES[i]->marker)
            SOURCES[i]->marker(links->states[i], marker);
    }
}

void links_add_sample(struct links *links, const struct sample_event *sample)
{
    if (is_folded(sample->thread, sample->carrier))
        return;
    for (size_t i = 0; i < G_N_ELEMENTS(SOURCES); i++) {
        if (SOURCES[i]->sample)
            SOURCES[i]->sample(links->states[i], sample);
    }
}

bool links_finish(struct links *links)
{
    for (size_t i = 0; i < G_N_ELEMENTS(SOURCES); i++)
        SOURCES[i]->finish(links->states[i]);
    links->by_waiter = g_new0(struct spans, links->search.recording->threads->len + 1);
    for (guint i = 0; i < links->search.found->len; i++) {
        struct link *link = &g_array_index(links->search.found, struct link, i);
        spans_add(&links->by_waiter[link->waiter->index],
                  (struct span){.start_ns = link->start_ns, .end_ns = link->end_ns, .item = link});
    }
    return !links->search.is_cut_short;
}

struct spans *links_of_waiter(struct links *links, const struct thread *waiter)
{
    return &links->by_waiter[waiter->index];
}

const char *link_kind_name(enum link_kind kind)
{
    static const char *const NAMES[LINK_KIND_COUNT] = {
        [LINK_LOCK] = "lock",
        [LINK_FILE_LOCK] = "file lock",
        [LINK_CONDITION] = "condition",
        [LINK_SEMAPHORE] = "semaphore",
        [LINK_FUTEX] = "futex",
        [LINK_EVENTFD] = "eventfd",
        [LINK_PIPE] = "pipe",
        [LINK_SOCKET] = "socket",
        [LINK_SIGNAL] = "signal",
        [LINK_EXIT] = "exit",
        [LINK_START] = "start",
        [LINK_STOP] = "stop",
        [LINK_PREEMPTION] = "preemption",
    };
    return NAMES[kind];
}

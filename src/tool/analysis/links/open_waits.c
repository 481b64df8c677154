#include "tool/analysis/links/open_waits.h"

#include "common/format/scheduling.h"
#include "tool/analysis/links/records.h"
#include "tool/recording/read/recording.h"

struct open_waits {
    struct link_search *search;
    GHashTable *released_ns; /* the last of each lock, since when its holder has had it */
};

struct release {
    uint64_t address;
    int64_t time_ns;
};

static void *begin(struct link_search *search)
{
    struct open_waits open = {search,
                              g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL)};
    return g_memdup2(&open, sizeof open);
}

static void add_marker(void *state, const struct marker_event *marker)
{
    struct open_waits *open = state;
    enum wake_kind kind;
    if (!wake_kind_of(marker, &kind) || (kind != WAKE_MUTEX && kind != WAKE_RWLOCK))
        return;
    struct release release = {(uint64_t)field_number(marker, WAKE_FIELD_ADDRESS, 0),
                              marker->start_ns};
    struct release *last = g_hash_table_lookup(open->released_ns, &release);
    if (last)
        last->time_ns = MAX(last->time_ns, release.time_ns);
    else if (g_hash_table_size(open->released_ns) < LINK_RECORDS_MAX)
        g_hash_table_add(open->released_ns, g_memdup2(&release, sizeof release));
}

static bool link_kind_of(const struct blocked_thread *wait, enum link_kind *kind)
{
    switch (wait->blocker.kind) {
    case BLOCKER_MUTEX:
    case BLOCKER_RWLOCK:
    case BLOCKER_GIL:
        *kind = LINK_LOCK;
        return wait->is_holder_confirmed;
    case BLOCKER_FILE_LOCK:
        *kind = LINK_FILE_LOCK;
        return wait->is_holder_confirmed || !wait->holder;
    case BLOCKER_JOIN:
    case BLOCKER_CHILD:
        *kind = LINK_EXIT;
        return true;
    default:
        return false;
    }
}

static void link_wait(const struct open_waits *open, const struct blocked_thread *wait,
                      guint *count)
{
    struct link link = {.waiter = wait->thread,
                        .waker = wait->holder,
                        .start_ns = wait->start_ns,
                        .end_ns = wait->seen_ns};
    if (wait->blocker.holder == 0 || !link_kind_of(wait, &link.kind))
        return;
    if (wait->blocker.kind == BLOCKER_GIL) { /* all of its rounds behind this holder */
        link.start_ns = wait->blocked_ns;
        link.object = WAIT_CALL_GIL;
    }
    bool is_of_process = link.kind == LINK_FILE_LOCK || wait->blocker.kind == BLOCKER_CHILD;
    if (!link.waker)
        link.peer =
            peer_named(open->search, is_of_process ? "process" : "thread", wait->blocker.holder);
    else
        link.start_ns = MAX(link.start_ns, link.waker->start_ns);
    const struct release *last = g_hash_table_lookup(open->released_ns, &wait->blocker.address);
    if (last && link.kind == LINK_LOCK)
        link.start_ns = MAX(link.start_ns, last->time_ns);
    if (wait->object)
        link.object = g_string_chunk_insert_const(open->search->texts, wait->object);
    link_keep(open->search, count, link);
}

static void finish(void *state)
{
    struct open_waits *open = state;
    /* The pass has been made, so this only lists them. */
    g_autoptr(GArray) waits =
        blocked_threads_read((struct recording *)open->search->recording, NULL);
    guint count = 0;
    for (guint i = 0; waits && i < waits->len; i++)
        link_wait(open, &g_array_index(waits, struct blocked_thread, i), &count);
    g_hash_table_unref(open->released_ns);
    g_free(open);
}

const struct link_source LINKS_OF_OPEN_WAITS = {begin, add_marker, NULL, finish};

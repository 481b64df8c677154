#include "tool/analysis/links/scheduler.h"

#include "common/format/scheduling.h"
#include "tool/analysis/withheld.h"

struct scheduler {
    struct link_search *search;
    struct withheld *withheld;
    GHashTable *lives; /* of struct spans, by tid; several threads and images can have had one */
    GArray *links;
};

static void lives_free(void *lives)
{
    spans_clear(lives);
    g_free(lives);
}

static void lives_index(struct scheduler *self)
{
    const GPtrArray *threads = self->search->recording->threads;
    self->lives = g_hash_table_new_full(NULL, NULL, NULL, lives_free);
    for (guint i = 0; i < threads->len; i++) {
        struct thread *thread = threads->pdata[i];
        struct spans *lives = g_hash_table_lookup(self->lives, GUINT_TO_POINTER(thread->tid));
        if (thread->is_fiber)
            continue;
        if (!lives)
            g_hash_table_insert(self->lives, GUINT_TO_POINTER(thread->tid),
                                lives = g_new0(struct spans, 1));
        spans_add(
            lives,
            (struct span){.start_ns = thread->start_ns, .end_ns = thread->end_ns, .item = thread});
    }
}

static const struct thread *thread_find(struct scheduler *self, uint64_t pid, uint64_t tid,
                                        int64_t time_ns)
{
    if (!self->lives)
        lives_index(self);
    struct spans *lives = g_hash_table_lookup(self->lives, GSIZE_TO_POINTER(tid));
    const struct span *life = lives ? spans_first(lives, time_ns, time_ns) : NULL;
    const struct thread *thread = life ? life->item : NULL;
    return thread && thread->process->pid == pid ? thread : NULL;
}

static void *scheduler_begin(struct link_search *search)
{
    struct scheduler *self = g_new(struct scheduler, 1);
    *self = (struct scheduler){.search = search,
                               .withheld = withheld_new(search->recording, search->windows),
                               .links = g_array_new(false, false, sizeof(struct link))};
    return self;
}

static bool is_preemption(const struct marker_event *marker)
{
    const struct payload *payload = &marker->payload;
    return g_str_equal(marker->site->name, PREEMPTION_NAME) && !marker->thread->is_fiber &&
           payload->type && payload->type->field_count >= PREEMPTION_FIELDS &&
           payload->values[PREEMPTION_PID].kind == TACHO_VALUE_UINT &&
           payload->values[PREEMPTION_TID].kind == TACHO_VALUE_UINT;
}

static void scheduler_marker(void *state, const struct marker_event *marker)
{
    struct scheduler *self = state;
    if (!marker->site->is_scheduling)
        return;
    self->search->is_cut_short |= !withheld_add(self->withheld, marker);
    struct link link = {.kind = LINK_PREEMPTION,
                        .waiter = marker->thread,
                        .start_ns = marker->start_ns,
                        .end_ns = marker->start_ns + marker->duration_ns};
    if (!is_preemption(marker) || !link_search_wants(self->search, link.start_ns, link.end_ns))
        return;
    uint64_t tid = marker->payload.values[PREEMPTION_TID].natural;
    if (tid == 0)
        link.peer = "another process";
    else
        link.waker = thread_find(self, marker->payload.values[PREEMPTION_PID].natural, tid,
                                 link.start_ns + marker->duration_ns / 2);
    if (self->links->len == LINK_RECORDS_MAX)
        self->search->is_cut_short = true;
    else if (link.peer || (link.waker && link.waker != link.waiter))
        g_array_append_val(self->links, link);
}

/* A throttled thread could not have had the CPU, whoever used it meanwhile. A thread of its own
 * process would have been throttled too, so one that ran did take the CPU from it. */
static bool was_withheld(struct scheduler *self, const struct link *link)
{
    if (link->waker && link->waker->process == link->waiter->process)
        return false;
    int64_t time_ns = 0;
    for (enum withholder by = 0; by < (link->waker ? WITHHELD_BY_HYPERVISOR : WITHHOLDER_COUNT);
         by++)
        time_ns += withheld_peek(self->withheld, by, link->waiter, link->start_ns, link->end_ns);
    return time_ns >= (link->end_ns - link->start_ns) / 2;
}

static void scheduler_finish(void *state)
{
    struct scheduler *self = state;
    for (guint i = 0; i < self->links->len; i++) {
        const struct link *link = &g_array_index(self->links, struct link, i);
        if (!was_withheld(self, link))
            g_array_append_vals(self->search->found, link, 1);
    }
    g_clear_pointer(&self->lives, g_hash_table_unref);
    withheld_free(self->withheld);
    g_array_unref(self->links);
    g_free(self);
}

const struct link_source LINKS_OF_SCHEDULER = {
    .begin = scheduler_begin, .marker = scheduler_marker, .finish = scheduler_finish};

/* Lists the threads that were still blocked when the recording last saw their process. */
#include "tool/recording/chunks/digest.h"
#include "tool/recording/read/image.h"
#include "tool/recording/read/reader.h"
#include "tool/recording/read/recording.h"

#include <inttypes.h>

struct listing {
    struct reader *reader;
    GHashTable *threads_by_tid; /* of GSList */
    struct recorded_stack stack;
};

static const struct process_image *image_of(const struct thread *thread)
{
    return ((const struct published_process *)thread->process)->image;
}

static GHashTable *index_threads(const struct recording *recording)
{
    GHashTable *by_tid = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_slist_free);
    for (guint i = 0; i < recording->threads->len; i++) {
        struct thread *thread = recording->threads->pdata[i];
        void *others = NULL;
        g_hash_table_steal_extended(by_tid, GUINT_TO_POINTER(thread->tid), NULL, &others);
        g_hash_table_insert(by_tid, GUINT_TO_POINTER(thread->tid), g_slist_prepend(others, thread));
    }
    return by_tid;
}

/* Ids are reused, so it is the last thread to have started with that one. */
static const struct thread *find_holder(const struct listing *listing,
                                        const struct blocked_thread *blocked)
{
    const struct blocker *blocker = &blocked->blocker;
    const struct process_image *own = image_of(blocked->thread);
    bool is_anywhere = blocker->flags & BLOCKER_IS_SHARED || blocker->kind == BLOCKER_CHILD ||
                       blocker->kind == BLOCKER_FILE_LOCK;
    const struct thread *holder = NULL;
    const GSList *at =
        g_hash_table_lookup(listing->threads_by_tid, GUINT_TO_POINTER(blocker->holder));
    for (; at && blocker->holder != 0; at = at->next) {
        const struct thread *thread = at->data;
        const struct process_image *image = image_of(thread);
        bool is_near =
            image == own || (is_anywhere && image->timeline->boot == own->timeline->boot &&
                             image->pid_namespace == own->pid_namespace);
        if (is_near && thread->start_ns <= blocked->seen_ns &&
            (!holder || thread->start_ns > holder->start_ns))
            holder = thread;
    }
    return holder;
}

static const char *global_name(struct listing *listing, const struct process_image *image,
                               frame_t global)
{
    if (frame_module(global) == FRAME_MODULE_NONE || frame_module(global) == FRAME_MODULE_ZONE)
        return NULL;
    listing->stack.end = STACK_COMPLETE;
    listing->stack.depth = 1;
    listing->stack.frames[0] = global;
    const struct frame *frame =
        stacks_intern(listing->reader->stacks, image, &listing->stack)->frame;
    if (!frame->function->is_named)
        return NULL;
    if (frame->address == frame->function_start)
        return frame->function->name;
    g_autofree char *name = g_strdup_printf("%s+0x%" PRIx64, frame->function->name,
                                            frame->address - frame->function_start);
    return pool_string(&listing->reader->pool, name);
}

static const char *object_name(struct pool *pool, const struct open_wait_entry *wait)
{
    if (wait->name.left > 0)
        return pool_text(pool, wait->name);
    g_autofree char *name = wait->address ? g_strdup_printf("0x%" PRIx64, wait->address)
                            : wait->descriptor
                                ? g_strdup_printf("fd %" PRIu64, wait->descriptor - 1)
                                : NULL;
    return name ? pool_string(pool, name) : NULL;
}

static struct blocked_thread describe(struct listing *listing, const struct process_image *image,
                                      const struct open_wait_entry *wait)
{
    struct pool *pool = &listing->reader->pool;
    const struct timeline *timeline = image->timeline;
    struct blocked_thread blocked = {
        .thread = image_thread(image, wait->thread_id),
        .fiber = image_fiber(image, wait->fiber_id),
        .stack = stacks_intern(listing->reader->stacks, image, &listing->stack),
        .call = wait->call.left > 0 ? pool_text(pool, wait->call) : NULL,
        .blocked_ns = timeline_ns(timeline, wait->blocked_ticks ?: wait->seen_ticks),
        .seen_ns = timeline_ns(timeline, wait->seen_ticks),
        .blocker = {.kind = wait->kind < BLOCKER_KIND_COUNT ? wait->kind : BLOCKER_UNKNOWN,
                    .flags = (uint32_t)wait->flags,
                    .address = wait->address,
                    .descriptor = (int32_t)(wait->descriptor - 1),
                    .holder = (uint32_t)wait->holder},
        .is_over_threshold = wait->threshold_ticks != 0 &&
                             (wait->kind == BLOCKER_GIL || /* it starts at its last round */
                              wait->seen_ticks - wait->start_ticks >= wait->threshold_ticks),
        .is_holder_confirmed = wait->held_to_ticks != 0,
    };
    blocked.start_ns = MAX(timeline_ns(timeline, wait->start_ticks), blocked.thread->start_ns);
    blocked.start_ns = MIN(blocked.start_ns, blocked.seen_ns);
    if (blocked.is_holder_confirmed) {
        blocked.held_from_ns = timeline_ns(timeline, wait->held_from_ticks);
        blocked.held_to_ns = timeline_ns(timeline, wait->held_to_ticks);
    }
    blocked.holder = find_holder(listing, &blocked);
    blocked.symbol = global_name(listing, image, wait->global);
    blocked.object = blocked.symbol ?: object_name(pool, wait);
    return blocked;
}

static void list_image(struct listing *listing, const struct process_image *image, GArray *list)
{
    struct cursor section =
        cursor_make(image->extras->open_waits.data, image->extras->open_waits.size);
    for (struct open_wait_entry wait; open_wait_get(&section, &wait, &listing->stack);) {
        const struct thread *thread = image_thread(image, wait.thread_id);
        /* A thread can end before the poll that would close its wait. */
        if (!thread || wait.state != SAMPLE_WAIT || thread->end_ns < image->process->end_ns)
            continue;
        struct blocked_thread blocked = describe(listing, image, &wait);
        g_array_append_val(list, blocked);
    }
}

static bool lacks_symbols(const struct reader *reader)
{
    for (guint i = 0; i < reader->chunks->len; i++) {
        const struct chunk_place *place = &g_array_index(reader->chunks, struct chunk_place, i);
        if (!place->has_given_symbols && place->image->extras->open_waits.size > 0)
            return true;
    }
    return false;
}

GArray *blocked_threads_read(struct recording *recording, GError **error)
{
    struct reader *reader = reader_of(recording);
    if (lacks_symbols(reader) &&
        !recording_read(recording, &FILTER_ALL, &(struct visitor){0}, error))
        return NULL;
    g_autoptr(GHashTable) threads_by_tid = index_threads(recording);
    g_autofree struct listing *listing = g_new0(struct listing, 1);
    listing->reader = reader;
    listing->threads_by_tid = threads_by_tid;
    GArray *list = g_array_new(false, false, sizeof(struct blocked_thread));
    for (guint i = 0; i < reader->images->len; i++)
        if (!image_is_superseded(reader->images->pdata[i]))
            list_image(listing, reader->images->pdata[i], list);
    return list;
}

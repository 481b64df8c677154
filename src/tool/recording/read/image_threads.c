/* Merges what an image's chunks say about each thread, in whatever order they come.
 *
 * It also tracks how each count of lost records grew from chunk to chunk. A count is keyed by its
 * cause and the thread id that the program saw, or 0 for loss that belongs to no thread.
 */
#include "tool/recording/read/image.h"

#include "common/format/fiber.h"

#include <inttypes.h>

enum {
    TWIN_MAX_GAP_NS = 100000000,
    FOLDED_PAGE_IDS = 512,
};

struct reading {
    uint64_t ticks;
    uint64_t total;
};

static void *key_of(uint64_t thread_id, enum loss_cause cause)
{
    return GSIZE_TO_POINTER(thread_id * LOSS_CAUSE_CAPACITY + cause);
}

static GArray *history_of(const struct process_image *image, uint64_t thread_id,
                          enum loss_cause cause)
{
    GHashTable *histories = image->extras->loss_histories;
    return histories ? g_hash_table_lookup(histories, key_of(thread_id, cause)) : NULL;
}

static GArray *history_add(struct process_image *image, uint64_t thread_id, enum loss_cause cause)
{
    struct image_extras *extras = image_extras(image);
    if (!extras->loss_histories)
        extras->loss_histories =
            g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
    GArray *history = g_array_new(false, false, sizeof(struct reading));
    g_hash_table_insert(extras->loss_histories, key_of(thread_id, cause), history);
    return history;
}

static struct reading reading_last(const GArray *history)
{
    return history && history->len > 0 ? g_array_index(history, struct reading, history->len - 1)
                                       : (struct reading){0};
}

/* A dead process can be read long after it lost anything. */
static uint64_t newest_ticks(const struct process_image *image)
{
    struct image_draft draft = image_draft_copy(image);
    const struct process_entry *entry = &draft.entry;
    return MAX(MAX(entry->checked.ticks, draft.last_ticks),
               entry->is_dead ? 0 : entry->followed.ticks);
}

/* Notes the count as of the image's newest chunk. A lower one corrects what was noted before. */
static void loss_history_note(struct process_image *image, uint64_t thread_id,
                              enum loss_cause cause, uint64_t total)
{
    GArray *history = history_of(image, thread_id, cause);
    struct reading reading = {MAX(newest_ticks(image), reading_last(history).ticks), total};
    for (; reading_last(history).total > total; g_array_set_size(history, history->len - 1))
        reading.ticks = reading_last(history).ticks;
    if (reading_last(history).total == total)
        return;
    history = history ?: history_add(image, thread_id, cause);
    if (history->len > 0 && reading_last(history).ticks == reading.ticks)
        g_array_set_size(history, history->len - 1);
    g_array_append_val(history, reading);
}

/* Gives `loss`, which has its final count, its steps. The timeline must be settled. */
static void loss_history_publish(struct process_image *image, struct pool *pool, uint64_t thread_id,
                                 struct loss *loss)
{
    loss_history_note(image, thread_id, loss->cause, loss->records);
    const GArray *history = history_of(image, thread_id, loss->cause);
    int64_t end_ns = loss->thread ? loss->thread->end_ns : loss->process->end_ns;
    struct loss_step *steps = pool_allocate(pool, history->len * sizeof *steps);
    for (guint i = 0; i < history->len; i++) {
        struct reading reading = g_array_index(history, struct reading, i);
        steps[i] = (struct loss_step){
            .time_ns = MIN(timeline_ns(image->timeline, reading.ticks), end_ns),
            .records = reading.total - (i > 0 ? steps[i - 1].total : 0),
            .total = reading.total,
        };
    }
    loss->step_count = history->len;
    loss->steps = steps;
}

struct known_thread {
    struct thread thread;
    struct packed *facts; /* a struct thread_entry without its name, until it is published */
};

/* 0 where nothing is known. */
static struct thread_entry facts_of(const struct known_thread *known)
{
    struct thread_entry facts;
    packed_read(known->facts, &facts, sizeof facts);
    return facts;
}

static void facts_store(struct known_thread *known, const struct thread_entry *facts)
{
    g_free(known->facts);
    known->facts = packed_new(facts, sizeof *facts);
}

static void known_thread_free(void *known)
{
    g_free(((struct known_thread *)known)->facts);
    g_free(known);
}

static void threads_set(struct process_image *image, uint64_t id, struct known_thread *known)
{
    if (!image->first_thread || id == image->first_thread_id) {
        image->first_thread_id = id;
        image->first_thread = &known->thread;
        return;
    }
    image->later_threads = image->later_threads ?: g_hash_table_new(NULL, NULL);
    g_hash_table_insert(image->later_threads, GSIZE_TO_POINTER(id), known);
}

static GList *threads_list(const struct process_image *image)
{
    GList *later = image->later_threads ? g_hash_table_get_values(image->later_threads) : NULL;
    return image->first_thread ? g_list_prepend(later, image->first_thread) : later;
}

void image_threads_discard(struct process_image *image)
{
    g_list_free_full(threads_list(image), known_thread_free);
}

static void take_fiber_state(struct thread_entry *facts, const struct thread_entry *entry)
{
    facts->run_word = entry->run_word;
    facts->since_ticks = entry->since_ticks;
    facts->carrier_id = entry->carrier_id;
}

void thread_facts_merge(struct thread_entry *facts, const struct thread_entry *entry)
{
    facts->id = entry->id;
    facts->is_fiber |= entry->is_fiber;
    if (entry->end_ticks)
        take_fiber_state(facts, entry);
    facts->parent_id = MAX(facts->parent_id, entry->parent_id);
    facts->creating_stack = MAX(facts->creating_stack, entry->creating_stack);
    facts->tid = MAX(facts->tid, entry->tid);
    facts->end_ticks = MAX(facts->end_ticks, entry->end_ticks);
    facts->cpu_ns = MAX(facts->cpu_ns, entry->cpu_ns);
    if (entry->start_ticks && (!facts->start_ticks || entry->start_ticks < facts->start_ticks))
        facts->start_ticks = entry->start_ticks;
}

static void set_loss(struct process_image *image, struct thread_entry *facts, enum loss_cause cause,
                     uint64_t records)
{
    if (records == facts->loss[cause])
        return;
    image_extras(image)->owned_loss[cause] += records - facts->loss[cause];
    facts->loss[cause] = records;
    loss_history_note(image, facts->id, cause, records);
}

uint64_t thread_loss_merge(enum loss_cause cause, uint64_t known, uint64_t told)
{
    return cause == LOSS_READER_BEHIND ? known + told : MAX(known, told);
}

static void merge_loss(struct process_image *image, struct thread_entry *facts,
                       const uint64_t *loss)
{
    for (enum loss_cause cause = 0; cause < LOSS_CAUSE_COUNT; cause++)
        set_loss(image, facts, cause, thread_loss_merge(cause, facts->loss[cause], loss[cause]));
}

static uint64_t unowned_loss(const struct process_image *image, enum loss_cause cause)
{
    uint64_t owned = image->extras->owned_loss[cause] + image->extras->cut.loss[cause];
    return image->draft->entry.loss[cause] - MIN(image->draft->entry.loss[cause], owned);
}

void image_threads_note_unowned_loss(struct process_image *image)
{
    for (enum loss_cause cause = 0; cause < LOSS_CAUSE_COUNT; cause++)
        loss_history_note(image, 0, cause, unowned_loss(image, cause));
}

/* Until it is published, a thread's id is the one that the program saw. */
static struct known_thread *known_thread_of(struct process_image *image, uint64_t id)
{
    struct known_thread *known = (struct known_thread *)image_listed_thread(image, id);
    if (!known) {
        known = g_new0(struct known_thread, 1);
        known->thread.name = "";
        known->thread.id = id;
        threads_set(image, id, known);
    }
    return known;
}

void image_thread_add(struct process_image *image, struct pool *pool,
                      const struct thread_entry *entry)
{
    struct known_thread *known = known_thread_of(image, entry->id);
    struct thread_entry facts = facts_of(known);
    thread_facts_merge(&facts, entry);
    merge_loss(image, &facts, entry->loss);
    if (cursor_has_more(&entry->name) && entry->name_version >= facts.name_version) {
        facts.name_version = entry->name_version;
        known->thread.name = pool_text(pool, entry->name);
    }
    facts_store(known, &facts);
}

/* Ids count up, so they are kept as pages of bits. The arrays are by is_fiber. */
struct folded_ids {
    GHashTable *pages;     /* by id / FOLDED_PAGE_IDS */
    uint64_t other_ids[2]; /* the one that each has in the image's table; or 0 */
};

struct folded_page {
    uint8_t bits[2][FOLDED_PAGE_IDS / 8];
};

void folded_ids_free(struct folded_ids *folded)
{
    g_hash_table_destroy(folded->pages);
    g_free(folded);
}

/* Returns the id that stands for it. */
static uint64_t folded_ids_add(struct process_image *image, uint64_t id, bool is_fiber)
{
    if (!image->extras->folded) {
        image_extras(image)->folded = g_new0(struct folded_ids, 1);
        image->extras->folded->pages = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    }
    struct folded_ids *folded = image->extras->folded;
    void *key = GSIZE_TO_POINTER(id / FOLDED_PAGE_IDS);
    struct folded_page *page = g_hash_table_lookup(folded->pages, key);
    if (!page)
        g_hash_table_insert(folded->pages, key, page = g_new0(struct folded_page, 1));
    page->bits[is_fiber][id % FOLDED_PAGE_IDS / 8] |= 1 << id % 8;
    return folded->other_ids[is_fiber] = folded->other_ids[is_fiber] ?: id;
}

static struct known_thread *other_of(const struct process_image *image, bool is_fiber)
{
    uint64_t id = image->extras->folded ? image->extras->folded->other_ids[is_fiber] : 0;
    return (struct known_thread *)image_listed_thread(image, id);
}

const struct thread *image_folded_thread(const struct process_image *image, uint64_t id)
{
    const struct folded_page *page =
        g_hash_table_lookup(image->extras->folded->pages, GSIZE_TO_POINTER(id / FOLDED_PAGE_IDS));
    for (int is_fiber = 0; page && is_fiber < 2; is_fiber++)
        if (page->bits[is_fiber][id % FOLDED_PAGE_IDS / 8] >> id % 8 & 1)
            return &other_of(image, is_fiber)->thread;
    return NULL;
}

void image_thread_fold(struct process_image *image, const struct thread_entry *facts)
{
    uint64_t id = folded_ids_add(image, facts->id, facts->is_fiber);
    struct known_thread *other = known_thread_of(image, id);
    struct thread_entry sum = facts_of(other);
    if (other->thread.folded_count++ == 0) {
        other->thread.name = facts->is_fiber ? "(other fibers)" : "(other threads)";
        sum = (struct thread_entry){.id = id,
                                    .is_fiber = facts->is_fiber,
                                    .start_ticks = facts->start_ticks,
                                    .end_ticks = facts->end_ticks};
    }
    sum.start_ticks = MIN(sum.start_ticks, facts->start_ticks);
    sum.end_ticks = sum.end_ticks && facts->end_ticks ? MAX(sum.end_ticks, facts->end_ticks) : 0;
    sum.cpu_ns += facts->cpu_ns;
    for (enum loss_cause cause = 0; cause < LOSS_CAUSE_COUNT; cause++)
        set_loss(image, &sum, cause, sum.loss[cause] + facts->loss[cause]);
    facts_store(other, &sum);
}

static void set_missed(struct process_image *image, struct known_thread *known, uint64_t events)
{
    struct thread_entry facts = facts_of(known);
    set_loss(image, &facts, LOSS_READER_BEHIND, events);
    facts_store(known, &facts);
}

void image_threads_forget_missed(struct process_image *image)
{
    g_autoptr(GList) threads = threads_list(image);
    for (GList *link = threads; link; link = link->next)
        set_missed(image, link->data, 0);
}

void image_thread_add_missed(struct process_image *image, uint64_t id, uint64_t events)
{
    struct known_thread *known = (struct known_thread *)image_thread(image, id);
    if (known)
        set_missed(image, known, facts_of(known).loss[LOSS_READER_BEHIND] + events);
}

/* Only the newest chunk knows which fibers are still alive. */
static void take_live_fibers(struct process_image *image)
{
    struct cursor entries = image->draft->live_threads;
    for (struct thread_entry entry; thread_entry_get(&entries, &entry);) {
        struct known_thread *known = (struct known_thread *)image_thread(image, entry.id);
        if (!known || !entry.is_fiber || known->thread.folded_count)
            continue;
        struct thread_entry facts = facts_of(known);
        if (!facts.end_ticks)
            take_fiber_state(&facts, &entry);
        facts_store(known, &facts);
    }
}

static void publish_fiber(const struct process_image *image, struct thread *fiber,
                          const struct thread_entry *facts)
{
    fiber->is_fiber = true;
    if (!facts->since_ticks)
        return;
    bool is_mounted = run_word_is_mounted(facts->run_word);
    fiber->fiber_status = facts->end_ticks ? FIBER_ENDED
                          : is_mounted     ? FIBER_RUNNING
                                           : FIBER_PARKED;
    fiber->carrier = image_thread(image, facts->carrier_id);
    fiber->since_ns = timeline_ns(image->timeline, facts->since_ticks);
    fiber->end_ns = MAX(fiber->end_ns, fiber->since_ns);

    /* If the fiber was copied during a switch, since_ticks can be older than run_word, which makes
     * this negative.
     */
    int64_t ticks = (int64_t)(run_word_ticks(facts->run_word, facts->since_ticks) << 1) / 2;
    int64_t length_ns = (int64_t)timeline_length_ns(image->timeline, (uint64_t)ABS(ticks));
    int64_t running_ns =
        (ticks < 0 ? -length_ns : length_ns) + (is_mounted ? fiber->end_ns - fiber->since_ns : 0);
    fiber->running_ns = (uint64_t)CLAMP(running_ns, 0, fiber->end_ns - fiber->start_ns);
}

static const char *name_for_nameless(struct pool *pool, const struct known_thread *known)
{
    if (!facts_of(known).is_fiber)
        return known->thread.process->name;
    g_autofree char *name = g_strdup_printf("fiber %" PRIu64, known->thread.id);
    return pool_string(pool, name);
}

static void publish_thread(struct process_image *image, struct pool *pool,
                           struct known_thread *known, uint64_t ids_before)
{
    const struct thread_entry known_facts = facts_of(known);
    const struct thread_entry *facts = &known_facts;
    const struct process *process = image_process(image);
    struct thread *thread = &known->thread;
    thread->index = pool->recording->threads->len;
    thread->tid = (uint32_t)facts->tid;
    thread->id = ids_before + facts->id;
    thread->process = process;
    /* A parent is older, which also keeps a damaged file from making a loop. */
    thread->parent = facts->parent_id < facts->id ? image_thread(image, facts->parent_id) : NULL;
    if (thread->parent && thread->parent->folded_count)
        thread->parent = NULL;
    thread->creating_stack = by_id(image->extras->stacks, facts->creating_stack);
    thread->is_main = thread->tid == process->pid;
    thread->is_cut_away = process->cut.picks_threads && !facts->start_ticks;
    if (thread->is_main)
        image->main_thread = thread;
    if (*thread->name == '\0')
        thread->name = name_for_nameless(pool, known);
    thread->start_ns =
        facts->start_ticks ? timeline_ns(image->timeline, facts->start_ticks) : process->start_ns;
    thread->end_ns =
        facts->end_ticks ? timeline_ns(image->timeline, facts->end_ticks) : process->end_ns;
    thread->end_ns = MAX(thread->end_ns, thread->start_ns);
    thread->cpu_ns = facts->cpu_ns;
    if (facts->is_fiber)
        publish_fiber(image, thread, facts);
    g_ptr_array_add(pool->recording->threads, thread);
    g_ptr_array_add(pool->objects, known);
}

/* `known` is NULL for the loss that is no thread's. */
static void publish_loss(struct process_image *image, struct pool *pool,
                         const struct known_thread *known)
{
    struct thread_entry facts = known ? facts_of(known) : (struct thread_entry){0};
    for (enum loss_cause cause = 0; cause < LOSS_CAUSE_COUNT; cause++) {
        uint64_t records = known ? facts.loss[cause] : unowned_loss(image, cause);
        if (records == 0)
            continue;
        struct loss *loss = pool_allocate(pool, sizeof *loss);
        *loss = (struct loss){.process = image_process(image),
                              .thread = known ? image_thread(image, facts.id) : NULL,
                              .cause = cause,
                              .records = records};
        loss_history_publish(image, pool, facts.id, loss);
        g_ptr_array_add(pool->recording->losses, loss);
        g_ptr_array_add(image_extras(image)->losses, loss);
    }
}

static int compare_ids(const void *a, const void *b)
{
    uint64_t left = ((const struct known_thread *)a)->thread.id;
    uint64_t right = ((const struct known_thread *)b)->thread.id;
    return (left > right) - (left < right);
}

static uint64_t newest_id(const struct pool *pool)
{
    const GPtrArray *published = pool->recording->threads;
    const struct thread *newest = by_id(published, (uint64_t)published->len - 1);
    return newest ? newest->id : 0;
}

static GList *threads_by_id(const struct process_image *image)
{
    return g_list_sort(threads_list(image), compare_ids);
}

/* What the outside half saw of a thread's life. */
static struct thread outside_life(const struct process_image *outside,
                                  const struct thread_entry *facts)
{
    const struct timeline *timeline = outside->timeline;
    return (struct thread){
        .start_ns = facts->start_ticks ? timeline_ns(timeline, facts->start_ticks)
                                       : outside->draft->process.start_ns,
        .end_ns = facts->end_ticks ? timeline_ns(timeline, facts->end_ticks)
                                   : outside->draft->process.end_ns,
    };
}

/* Tids are reused, so it is the candidate that shares most of that life. Polls can see a short
 * thread only after its own records have ended. */
static struct known_thread *twin_find(const GSList *candidates, const struct thread *life)
{
    struct known_thread *twin = NULL;
    int64_t most_ns = -TWIN_MAX_GAP_NS;
    for (; candidates; candidates = candidates->next) {
        struct known_thread *known = candidates->data;
        int64_t shared_ns =
            MIN(known->thread.end_ns, life->end_ns) - MAX(known->thread.start_ns, life->start_ns);
        if (shared_ns > most_ns) {
            most_ns = shared_ns;
            twin = known;
        }
    }
    return twin;
}

static void twin_extend(struct known_thread *twin, const struct known_thread *seen,
                        const struct thread *life)
{
    struct thread *thread = &twin->thread;
    struct thread_entry twin_facts = facts_of(twin);
    struct thread_entry seen_facts = facts_of(seen);
    thread->start_ns = MIN(thread->start_ns, life->start_ns);
    thread->missed_end = !twin_facts.end_ticks && seen_facts.end_ticks && !thread->is_main;
    thread->end_ns = MAX(thread->missed_end ? thread->start_ns : thread->end_ns, life->end_ns);
    thread->cpu_ns = MAX(thread->cpu_ns, seen_facts.cpu_ns);
    /* The kernel's name is cut short, so it counts only if the region missed the change. */
    if (twin_facts.name_version == 0 && seen_facts.name_version > 0 && !thread->is_main &&
        !g_str_has_prefix(thread->name, seen->thread.name))
        thread->name = seen->thread.name;
}

/* Makes the outside half's ids name the `inside` threads, and adds those that only it saw. */
static void outside_threads_publish(struct process_image *outside, struct pool *pool,
                                    const GList *inside)
{
    g_autoptr(GHashTable) by_tid =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_slist_free);
    for (; inside; inside = inside->next) {
        const struct thread *thread = inside->data;
        void *others = NULL;
        g_hash_table_steal_extended(by_tid, GUINT_TO_POINTER(thread->tid), NULL, &others);
        g_hash_table_insert(by_tid, GUINT_TO_POINTER(thread->tid),
                            g_slist_prepend(others, inside->data));
    }
    g_hash_table_remove(by_tid, NULL); /* fibers */

    uint64_t ids_before = newest_id(pool);
    g_autoptr(GList) threads = threads_by_id(outside);
    outside->watched_from_ns = outside->draft->process.end_ns;
    for (GList *link = threads; link; link = link->next) {
        struct known_thread *seen = link->data;
        struct thread_entry seen_facts = facts_of(seen);
        struct thread life = outside_life(outside, &seen_facts);
        outside->watched_from_ns = MIN(outside->watched_from_ns, life.start_ns);
        struct known_thread *twin =
            twin_find(g_hash_table_lookup(by_tid, GSIZE_TO_POINTER(seen_facts.tid)), &life);
        struct known_thread *other = other_of(outside->inside, false);
        if (!twin && other &&
            (seen->thread.folded_count || life.end_ns >= other->thread.start_ns)) {
            other->thread.start_ns = MIN(other->thread.start_ns, life.start_ns);
            other->thread.end_ns = MAX(other->thread.end_ns, life.end_ns);
            threads_set(outside, seen_facts.id, other);
        } else if (twin) {
            twin_extend(twin, seen, &life);
            threads_set(outside, seen_facts.id, twin);
        } else {
            publish_thread(outside, pool, seen, ids_before);
        }
        publish_loss(outside, pool, seen);
        g_clear_pointer(&seen->facts, g_free);
        if (!seen->thread.process)
            g_free(seen);
    }
    publish_loss(outside, pool, NULL);
}

void image_threads_publish(struct process_image *image, struct pool *pool)
{
    uint64_t ids_before = newest_id(pool);
    take_live_fibers(image);
    g_autoptr(GList) threads = threads_by_id(image);
    for (GList *link = threads; link; link = link->next) {
        struct known_thread *known = link->data;
        publish_thread(image, pool, known, ids_before);
        publish_loss(image, pool, known);
    }
    publish_loss(image, pool, NULL);
    for (struct process_image *half = image->outside; half; half = half->earlier)
        outside_threads_publish(half, pool, threads);
    for (GList *link = threads; link; link = link->next)
        g_clear_pointer(&((struct known_thread *)link->data)->facts, g_free);
}

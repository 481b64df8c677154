#include "store/image_threads.h"

struct known_thread {
    struct thread thread;
    struct thread_entry facts; /* without its name; 0 where nothing is known */
};

static void merge_facts(struct thread_entry *facts, const struct thread_entry *entry)
{
    facts->id = entry->id;
    facts->parent_id = MAX(facts->parent_id, entry->parent_id);
    facts->creating_stack = MAX(facts->creating_stack, entry->creating_stack);
    facts->tid = MAX(facts->tid, entry->tid);
    facts->end_ticks = MAX(facts->end_ticks, entry->end_ticks);
    facts->cpu_ns = MAX(facts->cpu_ns, entry->cpu_ns);
    if (entry->start_ticks && (!facts->start_ticks || entry->start_ticks < facts->start_ticks))
        facts->start_ticks = entry->start_ticks;
    for (size_t cause = 0; cause < LOSS_CAUSE_CAPACITY; cause++) {
        if (cause == LOSS_READER_BEHIND)
            facts->loss[cause] += entry->loss[cause];
        else
            facts->loss[cause] = MAX(facts->loss[cause], entry->loss[cause]);
    }
}

void image_threads_add(struct image *image, struct pool *pool, struct cursor entries)
{
    for (struct thread_entry entry; thread_entry_get(&entries, &entry);) {
        struct known_thread *known = (struct known_thread *)image_thread(image, entry.id);
        if (!known) {
            known = pool_allocate(pool, sizeof *known);
            known->thread.name = "";
            g_hash_table_insert(image->threads, GSIZE_TO_POINTER(entry.id), known);
        }
        merge_facts(&known->facts, &entry);
        if (cursor_has_more(&entry.name) && entry.name_version >= known->facts.name_version) {
            known->facts.name_version = entry.name_version;
            known->thread.name = pool_text(pool, entry.name);
        }
    }
}

void image_threads_forget_missed(struct image *image)
{
    g_autoptr(GList) threads = g_hash_table_get_values(image->threads);
    for (GList *link = threads; link; link = link->next)
        ((struct known_thread *)link->data)->facts.loss[LOSS_READER_BEHIND] = 0;
}

void image_thread_add_missed(struct image *image, uint64_t id, uint64_t events)
{
    struct known_thread *known = (struct known_thread *)image_thread(image, id);
    if (known)
        known->facts.loss[LOSS_READER_BEHIND] += events;
}

static void publish_thread(struct image *image, struct pool *pool, struct known_thread *known,
                           uint64_t ids_before)
{
    const struct thread_entry *facts = &known->facts;
    const struct process *process = &image->process;
    struct thread *thread = &known->thread;
    thread->index = pool->recording->threads->len;
    thread->tid = (uint32_t)facts->tid;
    thread->id = ids_before + facts->id;
    thread->process = process;
    /* A parent is older, which also keeps a damaged file from making a loop. */
    thread->parent = facts->parent_id < facts->id ? image_thread(image, facts->parent_id) : NULL;
    thread->creating_stack = by_id(image->stacks, facts->creating_stack);
    thread->is_main = thread->tid == process->pid;
    if (thread->is_main)
        image->main_thread = thread;
    if (*thread->name == '\0')
        thread->name = process->name;
    thread->start_ns =
        facts->start_ticks ? timeline_ns(image->timeline, facts->start_ticks) : process->start_ns;
    thread->end_ns =
        facts->end_ticks ? timeline_ns(image->timeline, facts->end_ticks) : process->end_ns;
    thread->end_ns = MAX(thread->end_ns, thread->start_ns);
    thread->cpu_ns = facts->cpu_ns;
    g_ptr_array_add(pool->recording->threads, thread);
}

static void publish_loss(struct pool *pool, const struct process *process,
                         const struct thread *thread, const uint64_t *records)
{
    for (enum loss_cause cause = 0; cause < LOSS_CAUSE_COUNT; cause++) {
        if (records[cause] == 0)
            continue;
        struct loss *loss = pool_allocate(pool, sizeof *loss);
        *loss = (struct loss){process, thread, cause, records[cause]};
        g_ptr_array_add(pool->recording->losses, loss);
    }
}

static int compare_ids(const void *a, const void *b)
{
    uint64_t left = ((const struct known_thread *)a)->facts.id;
    uint64_t right = ((const struct known_thread *)b)->facts.id;
    return (left > right) - (left < right);
}

void image_threads_publish(struct image *image, struct pool *pool)
{
    const GPtrArray *published = pool->recording->threads;
    const struct thread *newest = by_id(published, (uint64_t)published->len - 1);
    uint64_t unowned[LOSS_CAUSE_CAPACITY];
    memcpy(unowned, image->entry.loss, sizeof unowned);

    g_autoptr(GList) threads = g_list_sort(g_hash_table_get_values(image->threads), compare_ids);
    for (GList *link = threads; link; link = link->next) {
        struct known_thread *known = link->data;
        publish_thread(image, pool, known, newest ? newest->id : 0);
        publish_loss(pool, &image->process, &known->thread, known->facts.loss);
        for (size_t cause = 0; cause < LOSS_CAUSE_CAPACITY; cause++)
            unowned[cause] -= MIN(unowned[cause], known->facts.loss[cause]);
    }
    publish_loss(pool, &image->process, NULL, unowned);
}

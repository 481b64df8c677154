#include "tool/recording/read/loss_history.h"

struct reading {
    uint64_t ticks;
    uint64_t total;
};

GHashTable *loss_histories_new(void)
{
    return g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
}

static void *key_of(uint64_t thread_id, enum loss_cause cause)
{
    return GSIZE_TO_POINTER(thread_id * LOSS_CAUSE_CAPACITY + cause);
}

static struct reading reading_last(const GArray *history)
{
    return history && history->len > 0 ? g_array_index(history, struct reading, history->len - 1)
                                       : (struct reading){0};
}

/* A dead process can be read long after it lost anything. */
static uint64_t newest_ticks(const struct process_image *image)
{
    const struct process_entry *entry = &image->entry;
    return MAX(MAX(entry->checked.ticks, image->last_ticks),
               entry->is_dead ? 0 : entry->followed.ticks);
}

void loss_history_note(struct process_image *image, uint64_t thread_id, enum loss_cause cause,
                       uint64_t total)
{
    GArray *history = g_hash_table_lookup(image->loss_histories, key_of(thread_id, cause));
    struct reading reading = {MAX(newest_ticks(image), reading_last(history).ticks), total};
    for (; reading_last(history).total > total; g_array_set_size(history, history->len - 1))
        reading.ticks = reading_last(history).ticks;
    if (reading_last(history).total == total)
        return;
    if (!history) {
        history = g_array_new(false, false, sizeof reading);
        g_hash_table_insert(image->loss_histories, key_of(thread_id, cause), history);
    }
    if (history->len > 0 && reading_last(history).ticks == reading.ticks)
        g_array_set_size(history, history->len - 1);
    g_array_append_val(history, reading);
}

void loss_history_publish(struct process_image *image, struct pool *pool, uint64_t thread_id,
                          struct loss *loss)
{
    loss_history_note(image, thread_id, loss->cause, loss->records);
    const GArray *history =
        g_hash_table_lookup(image->loss_histories, key_of(thread_id, loss->cause));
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

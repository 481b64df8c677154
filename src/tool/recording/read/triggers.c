#include "tool/recording/read/triggers.h"

#include "tool/recording/read/image_threads.h"

/* Each chunk of a snapshot repeats its trigger. */
struct known_trigger {
    struct trigger trigger;
    struct trigger_entry entry; /* without its text */
};

void triggers_add(struct process_image *image, struct pool *pool, struct cursor section)
{
    struct trigger_entry entry;
    if (!trigger_entry_get(&section, &entry))
        return;
    bool is_new;
    struct known_trigger *known =
        POOL_INTERN(pool, struct known_trigger, &is_new, (uintptr_t)image, entry.kind, entry.ticks);
    if (is_new)
        g_ptr_array_add(image->triggers, known);
    entry.to_ticks = MAX(entry.to_ticks, known->entry.to_ticks);
    known->entry = entry;
    known->trigger.reason = pool_text(pool, entry.reason);
}

void triggers_publish(struct process_image *image, struct pool *pool)
{
    for (guint i = 0; i < image->triggers->len; i++) {
        struct known_trigger *known = image->triggers->pdata[i];
        const struct trigger_entry *entry = &known->entry;
        const struct site *site = by_id(image->sites, entry->site);
        bool is_known = entry->kind == TRIGGER_BUDGET ? site != NULL : entry->kind < TRIGGER_BUDGET;
        known->trigger = (struct trigger){
            .process = &image->process,
            .kind = is_known ? entry->kind : TRIGGER_UNKNOWN,
            .time_ns = timeline_ns(image->timeline, entry->ticks),
            .from_ns = timeline_ns(image->timeline, entry->from_ticks),
            .to_ns = timeline_ns(image->timeline, entry->to_ticks),
            .skipped = entry->skipped,
            .thread = image_thread(image, entry->thread_id),
            .reason = known->trigger.reason,
            .signal = (int)(entry->signal & 0x7f),
            .site = site,
            .zone_start_ns = site ? timeline_ns(image->timeline, entry->zone_start_ticks) : 0,
            .budget_ns = entry->budget_ns,
            .was_running = entry->was_running,
        };
        g_ptr_array_add(pool->recording->triggers, &known->trigger);
    }
}

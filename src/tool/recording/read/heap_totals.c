#include "tool/recording/read/heap_totals.h"

static bool total_get(struct cursor *section, struct heap_entry *entry,
                      struct recorded_stack *stack)
{
    if (!heap_entry_get(section, entry))
        return false;
    stack->depth = 0;
    if (cursor_has_more(&entry->stack))
        recorded_stack_read(stack, &entry->stack);
    return !entry->stack.failed || cursor_fail(section);
}

void heap_totals_read(struct reading *reading, const struct process_image *image)
{
    struct reader *reader = reading->reader;
    struct recorded_stack *stack = &reading->walk.stack;
    struct cursor section = cursor_make(image->heap.data, image->heap.size);
    for (struct heap_entry entry; total_get(&section, &entry, stack);) {
        struct heap_total total = {
            .process = &image->process,
            .allocator = pool_text(&reader->pool, entry.allocator),
            .stack = stack->depth > 0 ? stacks_intern(reader->stacks, image, stack) : NULL,
            .allocated = entry.allocated,
            .freed = entry.freed,
        };
        reading->visitor.heap(reading->visitor.state, &total);
    }
    reading->met_damage |= section.failed;
}

void heap_totals_collect_frames(struct cursor section, GHashTable *frames)
{
    g_autofree struct recorded_stack *stack = g_new(struct recorded_stack, 1);
    for (struct heap_entry entry; total_get(&section, &entry, stack);) {
        for (uint32_t i = 0; i < stack->depth; i++)
            g_hash_table_add(frames, GSIZE_TO_POINTER(stack->frames[i]));
    }
}

#include "common/region/heap_dump.h"

#include "common/format/chunk.h"
#include "common/format/heap.h"

/* Keeps a chunk within its limit whatever the region claims. */
enum {
    SECTION_MAX_BYTES = 32 << 20
};

static struct heap_amount counters_read(const struct heap_counters *counters)
{
    return (struct heap_amount){atomic_load(&counters->bytes), atomic_load(&counters->block_parts),
                                atomic_load(&counters->variance)};
}

/* Returns the offset of the next, or 0. */
static uint32_t put_stack(const struct region_view *view, uint32_t offset, struct buffer *section)
{
    const struct heap_stack *stack = view_at(view, &view->pool, offset, sizeof *stack);
    if (!stack)
        return 0;
    size_t name_bytes = view_read_once(&stack->name_bytes);
    size_t stack_bytes = view_read_once(&stack->stack_bytes);
    if (!view_at(view, &view->pool, offset,
                 offsetof(struct heap_stack, content) + name_bytes + stack_bytes))
        return 0;

    struct heap_entry entry = {
        .allocator = cursor_make(stack->content, name_bytes),
        .stack = cursor_make(stack->content + name_bytes, stack_bytes),
    };
    /* In this order, so that no more is freed than allocated. */
    entry.freed = counters_read(&stack->freed);
    entry.allocated = counters_read(&stack->allocated);
    if (entry.allocated.bytes != 0)
        heap_entry_put(section, &entry);
    return view_read_once(&stack->older);
}

void state_dump_heap(const struct region_view *view, struct buffer *chunk)
{
    size_t position = chunk_section_begin(chunk);
    size_t steps_left = view->pool.size_bytes / sizeof(struct heap_stack);
    /* Pairs with the exchange in stack_add() of lib/probes/heap.c. */
    uint32_t offset = atomic_load(&view->header->newest_heap_stack);
    while (offset != 0 && steps_left-- > 0 && chunk->size - position < SECTION_MAX_BYTES)
        offset = put_stack(view, offset, chunk);
    chunk_section_end(chunk, position, SECTION_HEAP);
}

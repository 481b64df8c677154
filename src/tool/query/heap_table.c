/* The table of the heap by stack. */
#include "tool/analysis/frames.h"
#include "tool/analysis/heap.h"
#include "tool/query/table.h"

static char *stack_text(const struct stack *stack)
{
    GString *text = g_string_new(NULL);
    folded_append(text, stack);
    return g_string_free(text, false);
}

#define PEAK_COLUMN(X, name, value) \
    X(name, INTEGER, CELL_IF(row->group->has_peak, cell_integer(value)))

#define HEAP_COLUMNS(X)                                                                       \
    X(process, TEXT, cell_text(row->process->name))                                           \
    X(pid, INTEGER, cell_integer(row->process->pid))                                          \
    X(process_id, INTEGER, cell_integer(row->process->index + 1))                             \
    X(allocator, TEXT, cell_text(row->allocator))                                             \
    X(pool, INTEGER, cell_integer(row->group->pool != NULL))                                  \
    X(function, TEXT,                                                                         \
      CELL_IF(row->stack, cell_text(stack_skip_plumbing(row->stack)->frame->function->name))) \
    X(stack, TEXT, CELL_IF(row->stack, cell_take(stack_text(row->stack))))                    \
    X(live_bytes, INTEGER, cell_integer(row->live.bytes))                                     \
    X(live_blocks, INTEGER, cell_integer(heap_amount_blocks(&row->live)))                     \
    X(allocated_bytes, INTEGER, cell_integer(row->allocated.bytes))                           \
    X(allocated_blocks, INTEGER, cell_integer(heap_amount_blocks(&row->allocated)))           \
    PEAK_COLUMN(X, peak_bytes, row->peak.bytes)                                               \
    PEAK_COLUMN(X, peak_blocks, heap_amount_blocks(&row->peak))                               \
    PEAK_COLUMN(X, peak_ns, row->group->peak_ns)

QUERY_TABLE(heap, struct heap_use, HEAP_COLUMNS,
            "What each stack allocated, by estimate. peak_bytes is what it held at peak_ns, the "
            "peak of malloc and mmap or of its pool.")

static bool heap_read(struct rows *rows, GError **error)
{
    struct heap_spill spill = {rows, heap_row};
    struct heap *heap = heap_gather(rows->recording, rows->scope, HEAP_WITH_PEAKS, &spill, error);
    if (!heap)
        return false;
    for (guint i = 0; i < heap->uses->len; i++)
        heap_row(rows, &g_array_index(heap->uses, struct heap_use, i));
    heap_free(heap);
    return true;
}

/* The viewer matches a free with an earlier row of the same table and address. So a process has one
 * table, in order of time, and a sample's id serves as its address. */
#include "tool/export/firefox/allocations.h"

#include "tool/analysis/heap_pieces.h"

struct allocation_row {
    int64_t time_ns;
    int64_t weight_bytes; /* negative for a free */
    int64_t id;
    int32_t stack;
    int32_t tid;
};

static const struct column allocation_columns[] = {
    COLUMN("time", CELL_MS, allocation_row, time_ns),
    COLUMN("weight", CELL_LONG, allocation_row, weight_bytes),
    COLUMN("stack", CELL_NULLABLE, allocation_row, stack),
    COLUMN("memoryAddress", CELL_LONG, allocation_row, id),
    COLUMN("threadId", CELL_INT, allocation_row, tid),
    {0},
};

struct allocations allocations_new(const struct recording *recording, const struct scope *scope,
                                   size_t memory_bytes)
{
    struct allocations allocations = {
        spool_new(recording->processes->len, sizeof(struct allocation_row), memory_bytes),
        g_new0(const struct thread *, recording->processes->len),
    };
    for (guint i = 0; i < recording->threads->len; i++) {
        const struct thread *thread = recording->threads->pdata[i];
        const struct thread **home = &allocations.homes[thread->process->index];
        if (scope_has_thread(scope, thread) && (!*home || thread->is_main))
            *home = thread;
    }
    return allocations;
}

void allocations_clear(struct allocations *allocations)
{
    spool_free(allocations->rows);
    g_free((void *)allocations->homes);
}

static void add_block(void *rows, const struct heap_block *block)
{
    struct allocation_row row = {
        .time_ns = block->allocated_ns,
        .weight_bytes = (int64_t)(block->weight_bytes & INT64_MAX),
        .id = (int64_t)block->id,
        .stack = block->stack ? (int32_t)block->stack->index : NO_INDEX,
        .tid = (int32_t)block->thread->tid,
    };
    spool_append(rows, block->thread->process->index, &row);
    if (!block->freer)
        return;
    row.time_ns = MAX(block->freed_ns, block->allocated_ns);
    row.weight_bytes = -row.weight_bytes;
    row.stack = NO_INDEX;
    row.tid = (int32_t)block->freer->tid;
    spool_append(rows, block->thread->process->index, &row);
}

bool allocations_gather(struct allocations *allocations, struct recording *recording,
                        const struct scope *scope, GError **error)
{
    return !recording_has_heap_markers(recording) ||
           heap_pieces_read(recording, scope, add_block, allocations->rows, error);
}

static int compare_times(const void *left, const void *right)
{
    int64_t a = ((const struct allocation_row *)left)->time_ns;
    int64_t b = ((const struct allocation_row *)right)->time_ns;
    return (a > b) - (a < b);
}

void allocations_put(struct json *json, const struct allocations *allocations,
                     const struct thread *thread)
{
    uint32_t process = thread->process->index;
    if (allocations->homes[process] != thread || spool_row_count(allocations->rows, process) == 0)
        return;
    /* It is stable, so a free stays after its allocation. */
    spool_sort(allocations->rows, process, compare_times);

    json_put_object(json, "nativeAllocations");
    json_put_string(json, "weightType", "bytes");
    table_put_spooled(json, allocation_columns, allocations->rows, process);
    json_end_object(json);
}

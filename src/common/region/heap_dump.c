#include "common/region/heap_dump.h"

#include "common/format/chunk.h"
#include "common/format/heap_peak.h"

enum {
    /* Keeps a chunk within its limit whatever the region claims. */
    SECTION_MAX_BYTES = 32 << 20,
    /* A heap that keeps growing never stands still, and then the copy is off by very little. */
    COPY_ATTEMPTS = 3,
    TOLERATED_PARTS = 1024,
};

struct account_copy {
    const struct heap_account *shared;
    uint64_t peak_bytes;
    uint64_t peak_ticks;
    uint64_t held_bytes; /* at the peak, by the stacks copied so far */
};

struct accounts {
    size_t count;
    struct account_copy all[HEAP_MAX_POOLS + 1];
};

static void accounts_copy(const struct region_view *view, struct accounts *accounts)
{
    /* Pairs with the exchange in account_open() of lib/probes/heap_peak.c. */
    uint32_t offset = atomic_load(&view->header->newest_heap_account);
    for (accounts->count = 0; accounts->count <= HEAP_MAX_POOLS; accounts->count++) {
        const struct heap_account *account = view_at(view, &view->pool, offset, sizeof *account);
        if (!account || offset % _Alignof(struct heap_account) != 0)
            break;
        accounts->all[accounts->count] = (struct account_copy){
            .shared = account,
            .peak_bytes = atomic_load(&account->live.peak_bytes),
            .peak_ticks = atomic_load(&account->peak_ticks.value),
        };
        offset = view_read_once(&account->older);
    }
}

static bool accounts_add_up(const struct accounts *accounts)
{
    for (size_t i = 0; i < accounts->count; i++) {
        const struct account_copy *account = &accounts->all[i];
        uint64_t tolerance = account->peak_bytes / TOLERATED_PARTS;
        if (account->held_bytes - account->peak_bytes + tolerance > 2 * tolerance)
            return false;
    }
    return true;
}

static struct heap_amount counters_read(const struct heap_counters *counters)
{
    return (struct heap_amount){atomic_load(&counters->bytes), atomic_load(&counters->block_parts),
                                atomic_load(&counters->variance)};
}

/* If a higher peak has come meanwhile, the figure is for that one. */
static uint64_t held_at_peak(uint64_t live, const union heap_tagged *since, uint64_t peak_bytes)
{
    uint64_t held = live - (atomic_load(&since->peak_bytes) >= peak_bytes ? since->value : 0);
    return (int64_t)held > 0 ? held : 0;
}

static void peak_share_read(const struct region_view *view, uint64_t tail_offset,
                            struct accounts *accounts, struct heap_entry *entry)
{
    const struct heap_stack_tail *tail = view_at(view, &view->pool, tail_offset, sizeof *tail);
    if (!tail || tail_offset % _Alignof(struct heap_stack_tail) != 0)
        return;
    const void *shared = view_at(view, &view->pool, view_read_once(&tail->account), 0);
    struct account_copy *account = accounts->all;
    while (account < accounts->all + accounts->count && account->shared != shared)
        account++;
    if (account == accounts->all + accounts->count)
        return;
    const struct heap_amount *in = &entry->allocated;
    const struct heap_amount *out = &entry->freed;
    entry->peak = (struct heap_amount){
        held_at_peak(in->bytes - out->bytes, &tail->bytes, account->peak_bytes),
        held_at_peak(in->block_parts - out->block_parts, &tail->block_parts, account->peak_bytes),
        held_at_peak(in->variance - out->variance, &tail->variance, account->peak_bytes),
    };
    account->held_bytes += entry->peak.bytes;
}

/* Returns the offset of the next, or 0. */
static uint32_t stack_put(const struct region_view *view, uint32_t offset,
                          struct accounts *accounts, struct buffer *section)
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
    /* Read `freed` first, so that it never exceeds `allocated`. */
    entry.freed = counters_read(&stack->freed);
    entry.allocated = counters_read(&stack->allocated);
    if (accounts->count > 0)
        peak_share_read(view, offset + heap_stack_tail_offset(name_bytes, stack_bytes), accounts,
                        &entry);
    if (entry.allocated.bytes != 0)
        heap_entry_put(section, &entry);
    return view_read_once(&stack->older);
}

static void stacks_put(const struct region_view *view, struct accounts *accounts,
                       struct buffer *section)
{
    size_t start = section->size;
    size_t steps_left = view->pool.size_bytes / sizeof(struct heap_stack);
    /* Pairs with the exchange in stack_add() of lib/probes/heap_tables.c. */
    uint32_t offset = atomic_load(&view->header->newest_heap_stack);
    while (offset != 0 && steps_left-- > 0 && section->size - start < SECTION_MAX_BYTES)
        offset = stack_put(view, offset, accounts, section);
}

static void peak_put(const struct account_copy *account, struct buffer *section)
{
    const struct heap_account *shared = account->shared;
    struct heap_peak_entry entry = {
        .is_pool = view_read_once(&shared->is_pool),
        .bytes = account->peak_bytes,
        .ticks = account->peak_ticks,
        .pool = cursor_make(shared->pool, strnlen(shared->pool, HEAP_NAME_MAX_BYTES)),
    };
    for (int moment = 0; moment < HEAP_MOMENT_COUNT; moment++)
        view_copy_newest(&shared->residences[moment].count, shared->residences[moment].copies,
                         &entry.residences[moment], sizeof *entry.residences);
    if (entry.bytes != 0)
        heap_peak_entry_put(section, &entry);
}

void heap_dump(const struct region_view *view, struct buffer *chunk)
{
    struct accounts accounts;
    size_t position = chunk_section_begin(chunk);
    size_t start = chunk->size;
    for (int attempt = 0; attempt < COPY_ATTEMPTS; attempt++) {
        chunk->size = start;
        accounts_copy(view, &accounts);
        stacks_put(view, &accounts, chunk);
        if (accounts_add_up(&accounts))
            break;
    }
    chunk_section_end(chunk, position, SECTION_HEAP);

    position = chunk_section_begin(chunk);
    for (size_t i = 0; i < accounts.count; i++)
        peak_put(&accounts.all[i], chunk);
    chunk_section_end(chunk, position, SECTION_HEAP_PEAKS);
}

#include "tool/analysis/heap.h"

#include "tool/analysis/frames.h"
#include "tool/analysis/heap_sweep.h"
#include "tool/analysis/order.h"
#include "tool/recording/python.h"

#include <string.h>

enum {
    MAX_PLAIN_LABEL_BYTES = 63,
    SHOWN_CALLERS = 4,
};

/* Adds up uses that have the same key. */
struct grouping {
    GArray *uses;
    GHashTable *positions; /* by key, plus 1 */
};

static struct grouping grouping_new(void)
{
    return (struct grouping){g_array_new(false, false, sizeof(struct heap_use)),
                             g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};
}

/* Returns the position of the sum. */
static guint grouping_add(struct grouping *grouping, const struct heap_use *use, const char *label)
{
    g_autofree char *key = g_strdup_printf("%u %zu %s%s", use->process->index,
                                           strlen(use->allocator), use->allocator, label);
    guint position = GPOINTER_TO_UINT(g_hash_table_lookup(grouping->positions, key));
    if (position == 0) {
        g_array_append_val(grouping->uses, *use);
        g_hash_table_insert(grouping->positions, g_steal_pointer(&key),
                            GUINT_TO_POINTER(grouping->uses->len));
        return grouping->uses->len - 1;
    }
    struct heap_use *sum = &g_array_index(grouping->uses, struct heap_use, position - 1);
    heap_amount_add(&sum->allocated, &use->allocated);
    heap_amount_add(&sum->live, &use->live);
    heap_amount_add(&sum->peak, &use->peak);
    return position - 1;
}

struct gathering {
    const struct scope *scope;
    struct heap *heap;
    struct grouping grouping;
    GHashTable *groups;             /* by process and pool */
    GHashTable *main_groups;        /* by process */
    const struct heap_spill *spill; /* may be NULL */

    /* While markers are read. */
    struct heap_pairing *pairing;
    struct heap_sweep *sweep;
    GArray *twins;           /* by position: that of twin_find() plus 1, or 0 */
    GHashTable *first_twins; /* the same, by a digest of the lines */
};

/* `pool` is NULL for malloc and mmap. */
static struct heap_group *group_of(struct gathering *gathering, const struct process *process,
                                   const char *pool)
{
    g_autofree char *key = g_strdup_printf("%u%s%s", process->index, pool ? " " : "", pool ?: "");
    struct heap_group *group = g_hash_table_lookup(gathering->groups, key);
    if (group)
        return group;
    group = g_new(struct heap_group, 1);
    *group = (struct heap_group){gathering->heap->groups->len, process, .pool = pool};
    g_ptr_array_add(gathering->heap->groups, group);
    g_hash_table_insert(gathering->groups, g_steal_pointer(&key), group);
    return group;
}

static struct heap_group *group_of_allocator(struct gathering *gathering,
                                             const struct process *process, const char *allocator)
{
    return group_of(gathering, process, heap_is_pool(allocator) ? allocator : NULL);
}

/* A pool that is far larger than malloc and mmap cannot have its memory from them. */
static uint64_t main_claim(const struct heap_group *group)
{
    return group->pool ? group->peak.bytes / 2 : group->peak.bytes;
}

static void main_offer(struct gathering *gathering, struct heap_group *group)
{
    struct heap_group *rival = g_hash_table_lookup(gathering->main_groups, group->process);
    if (rival && main_claim(rival) >= main_claim(group))
        return;
    if (rival)
        rival->is_main = false;
    group->is_main = true;
    g_hash_table_insert(gathering->main_groups, (void *)group->process, group);
}

/* Returns the position of its sum, unless it is spilled. */
static guint use_add(struct gathering *gathering, struct heap_group *group, struct heap_use use)
{
    use.group = group;
    heap_amount_add(&group->allocated, &use.allocated);
    heap_amount_add(&group->live, &use.live);
    if (stack_is_passing(use.stack)) {
        group->held_bytes += use.peak.bytes;
        gathering->spill->add(gathering->spill->state, &use);
        return 0;
    }
    char label[16];
    g_snprintf(label, sizeof label, "%u", use.stack ? use.stack->index + 1 : 0);
    return grouping_add(&gathering->grouping, &use, label);
}

static bool totals_apply(const struct scope *scope, const struct process *process)
{
    return process->has_heap_totals && scope_has_process(scope, process) &&
           scope_is_whole_processes(scope);
}

static bool is_replayed(const struct gathering *gathering, const struct process *process)
{
    enum heap_depth depth = gathering->heap->depth;
    bool has_peaks = process->has_heap_peaks && totals_apply(gathering->scope, process);
    return depth == HEAP_WITH_TIMELINES || (depth == HEAP_WITH_PEAKS && !has_peaks);
}

/* The gauge is right however many markers are gone, but knows no threads or stacks. */
static bool follows_gauge(const struct gathering *gathering, const struct process *process)
{
    return gathering->heap->is_whole && process->has_heap_peaks &&
           totals_apply(gathering->scope, process);
}

static uint64_t less(uint64_t whole, uint64_t part)
{
    return whole - MIN(whole, part);
}

static void add_peak(void *state, const struct heap_peak *peak)
{
    struct gathering *gathering = state;
    if (!totals_apply(gathering->scope, peak->process))
        return;
    struct heap_group *group = group_of(gathering, peak->process, peak->pool);
    group->has_peak = group->is_peak_stored = true;
    group->peak_ns = peak->time_ns;
    group->peak.bytes = peak->bytes;
    if (gathering->heap->is_whole)
        memcpy(group->resident, peak->resident, sizeof group->resident);
    main_offer(gathering, group);
}

static void add_total(void *state, const struct heap_total *total)
{
    struct gathering *gathering = state;
    if (!totals_apply(gathering->scope, total->process))
        return;
    struct heap_use use = {total->process,
                           total->allocator,
                           total->stack,
                           .allocated = total->allocated,
                           .live = {less(total->allocated.bytes, total->freed.bytes),
                                    less(total->allocated.block_parts, total->freed.block_parts),
                                    less(total->allocated.variance, total->freed.variance)},
                           .peak = total->peak};
    use_add(gathering, group_of_allocator(gathering, use.process, use.allocator), use);
}

void heap_callers_append(GString *label, const struct stack *stack)
{
    if (!stack) {
        g_string_append(label, "[unknown]");
        return;
    }
    stack = stack_skip_plumbing(stack);
    g_string_append(label, stack->frame->function->name);
    if (stack->frame->file && stack->frame->line != 0) {
        const char *file = source_short_name(stack->frame->file);
        g_string_append_printf(label, " (%s:%u)", file, stack->frame->line);
    }
    for (int i = 1; i < SHOWN_CALLERS && stack->caller; i++) {
        if (g_str_equal(stack->frame->function->name, "main"))
            break;
        stack = stack_skip_plumbing(stack->caller);
        g_string_append_printf(label, " ← %s", stack->frame->function->name);
    }
}

static void lines_append(GString *label, const struct stack *stack)
{
    for (; stack; stack = stack->caller)
        g_string_append_printf(label, " %u:%u", stack->frame->function->index, stack->frame->line);
}

/* The first use that reads the same as this one, with which it makes one course over time. Where
 * the peak comes from those courses, it would go to the wrong stack unless every line agrees. */
static guint twin_find(struct gathering *gathering, guint position)
{
    g_array_set_size(gathering->twins, MAX(gathering->twins->len, position + 1));
    guint *twin = &g_array_index(gathering->twins, guint, position);
    if (*twin != 0)
        return *twin - 1;
    const struct heap_use *use = &g_array_index(gathering->heap->uses, struct heap_use, position);
    g_autoptr(GString) lines = g_string_new(NULL);
    g_string_printf(lines, "%u %d ", use->group->index, g_str_equal(use->allocator, HEAP_MMAP));
    bool has_own_peak = !use->group->pool && use->process->has_heap_peaks &&
                        totals_apply(gathering->scope, use->process);
    (has_own_peak ? heap_callers_append : lines_append)(lines, use->stack);
    char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, lines->str, -1);
    *twin = GPOINTER_TO_UINT(g_hash_table_lookup(gathering->first_twins, digest)) ?: position + 1;
    g_hash_table_insert(gathering->first_twins, digest, GUINT_TO_POINTER(*twin));
    return *twin - 1;
}

static void add_block(void *state, const struct heap_block *block)
{
    struct gathering *gathering = state;
    struct heap_use use = {block->thread->process, block->allocator, .stack = block->stack};
    bool is_summed = !totals_apply(gathering->scope, use.process);
    if (is_summed) {
        use.allocated = heap_amount_of(block->size_bytes, block->weight_bytes);
        use.live = block->freer ? use.live : use.allocated;
        use.allocated.bytes = block->is_rest ? 0 : use.allocated.bytes;
        gathering->heap->uses_markers = true;
    }
    if (!is_summed && !is_replayed(gathering, use.process))
        return;
    struct heap_group *group = group_of_allocator(gathering, use.process, use.allocator);
    guint position = use_add(gathering, group, use);
    if (gathering->heap->depth == HEAP_WITH_TIMELINES)
        position = twin_find(gathering, position);
    if (is_replayed(gathering, use.process))
        heap_sweep_add_block(gathering->sweep, group, position, block,
                             !group->pool && follows_gauge(gathering, use.process));
}

static void add_marker(void *state, const struct marker_event *marker)
{
    heap_pairing_add(((struct gathering *)state)->pairing, marker);
}

static void add_level(void *state, const struct counter_event *level)
{
    struct gathering *gathering = state;
    const struct process *process = level->thread->process;
    if (g_str_equal(level->site->name, HEAP_TRACK_NAME) && level->site->category->index != 0 &&
        follows_gauge(gathering, process))
        heap_sweep_add_gauge(gathering->sweep, group_of(gathering, process, NULL), level);
}

static void add_usage(void *state, const struct usage_event *usage)
{
    struct gathering *gathering = state;
    if (!usage->thread && totals_apply(gathering->scope, usage->process))
        heap_sweep_add_usage(gathering->sweep, group_of(gathering, usage->process, NULL), usage);
}

static bool markers_read(struct gathering *gathering, struct recording *recording,
                         struct visitor visitor, GError **error)
{
    struct heap *heap = gathering->heap;
    bool makes_timelines = heap->depth == HEAP_WITH_TIMELINES;
    visitor.marker = add_marker;
    visitor.counter = makes_timelines && heap->is_whole ? add_level : NULL;
    visitor.usage = makes_timelines && heap->is_whole ? add_usage : NULL;
    g_autoptr(GArray) twins = g_array_new(false, true, sizeof(guint));
    g_autoptr(GHashTable) first_twins =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    gathering->twins = twins;
    gathering->first_twins = first_twins;
    gathering->sweep = heap_sweep_new(gathering->scope, makes_timelines);
    gathering->pairing = heap_pairing_new(gathering->scope, add_block, gathering);
    bool is_read = heap_pairing_read(gathering->pairing, recording, &visitor, error);
    if (is_read)
        heap_sweep_run(gathering->sweep, heap->uses);
    return heap_sweep_finish(gathering->sweep, is_read ? error : NULL) && is_read;
}

static bool gathering_read(struct gathering *gathering, struct recording *recording, GError **error)
{
    const struct scope *scope = gathering->scope;
    bool needs_totals = false;
    bool needs_markers = false;
    for (guint i = 0; i < recording->processes->len; i++) {
        const struct process *process = recording->processes->pdata[i];
        bool has_totals = totals_apply(scope, process);
        needs_totals |= has_totals;
        needs_markers |=
            has_totals ? is_replayed(gathering, process) : scope_has_process(scope, process);
    }
    struct visitor visitor = {gathering, .heap = add_total, .heap_peak = add_peak};
    if (needs_markers && recording_has_heap_markers(recording))
        return markers_read(gathering, recording, visitor, error);
    visitor.takes_passing_stacks = gathering->spill != NULL;
    return !needs_totals || recording_read(recording, &scope->filter, &visitor, error);
}

/* Forgets readings that were taken far from the peak; the end can stand in. */
static void readings_settle(struct heap_group *group)
{
    struct resident_reading *peak = &group->resident[HEAP_AT_PEAK];
    const struct resident_reading *end = &group->resident[HEAP_AT_END];
    if (end->heap_bytes >= peak->heap_bytes)
        *peak = *end;
    if (!heap_is_near_peak(peak->heap_bytes, group->peak.bytes))
        *peak = (struct resident_reading){0};
}

static int compare_groups(const void *left, const void *right)
{
    const struct heap_group *a = *(const struct heap_group *const *)left;
    const struct heap_group *b = *(const struct heap_group *const *)right;
    return order_descending(a->peak.bytes, b->peak.bytes) ?: order_ascending(a->index, b->index);
}

static void groups_settle(struct gathering *gathering)
{
    struct heap *heap = gathering->heap;
    for (guint i = 0; i < heap->uses->len; i++) {
        const struct heap_use *use = &g_array_index(heap->uses, struct heap_use, i);
        struct heap_group *group = heap->groups->pdata[use->group->index];
        group->held_bytes += use->peak.bytes;
        group->peak.block_parts += use->peak.block_parts;
        group->peak.variance += use->peak.variance;
    }
    /* A use that only markers know of came after the totals of a live process were copied. */
    for (guint i = heap->uses->len; i-- > 0;) {
        if (g_array_index(heap->uses, struct heap_use, i).allocated.block_parts == 0)
            g_array_remove_index_fast(heap->uses, i);
    }
    for (guint i = 0; i < heap->groups->len; i++) {
        struct heap_group *group = heap->groups->pdata[i];
        if (group->has_peak && !group->is_peak_stored)
            main_offer(gathering, group);
    }
    for (guint i = heap->groups->len; i-- > 0;) {
        struct heap_group *group = heap->groups->pdata[i];
        if (!heap->is_whole)
            group->peak.bytes = group->held_bytes;
        readings_settle(group);
        if (group->allocated.block_parts == 0)
            g_ptr_array_remove_index_fast(heap->groups, i);
    }
    g_ptr_array_sort(heap->groups, compare_groups);
}

struct heap *heap_gather(struct recording *recording, const struct scope *scope,
                         enum heap_depth depth, const struct heap_spill *spill, GError **error)
{
    struct heap *heap = g_new(struct heap, 1);
    g_autoptr(GHashTable) groups = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) main_groups = g_hash_table_new(NULL, NULL);
    struct gathering gathering = {scope, heap, grouping_new(), groups, main_groups, .spill = spill};
    *heap = (struct heap){depth, gathering.grouping.uses,
                          g_ptr_array_new_with_free_func((GDestroyNotify)heap_group_free),
                          .is_whole =
                              scope_is_whole_processes(scope) && !recording_has_focus(recording)};
    if (gathering_read(&gathering, recording, error))
        groups_settle(&gathering);
    else
        g_clear_pointer(&heap, heap_free);
    g_hash_table_destroy(gathering.grouping.positions);
    return heap;
}

void heap_free(struct heap *heap)
{
    g_array_unref(heap->uses);
    g_ptr_array_unref(heap->groups);
    g_free(heap);
}

static int compare_uses(const void *left, const void *right, void *order)
{
    const struct heap_use *a = left;
    const struct heap_use *b = right;
    enum heap_order by = *(enum heap_order *)order;
    return order_descending(heap_use_amount(a, by)->bytes, heap_use_amount(b, by)->bytes)
               ?: order_descending(a->allocated.bytes, b->allocated.bytes)
               ?: order_descending(a->live.bytes, b->live.bytes)
               ?: order_ascending(a->stack ? a->stack->index : 0, b->stack ? b->stack->index : 0);
}

GArray *heap_rank(const struct heap *heap, heap_labeller *labeller, enum heap_order order)
{
    struct grouping grouping = grouping_new();
    g_autoptr(GString) label = g_string_new(NULL);
    for (guint i = 0; i < heap->uses->len; i++) {
        const struct heap_use *use = &g_array_index(heap->uses, struct heap_use, i);
        g_string_truncate(label, 0);
        if (labeller && use->stack)
            labeller(label, use->stack);
        /* A label can be a whole stack, and the table holds them all. */
        g_autofree char *digest =
            label->len > MAX_PLAIN_LABEL_BYTES
                ? g_compute_checksum_for_string(G_CHECKSUM_SHA256, label->str, (gssize)label->len)
                : NULL;
        grouping_add(&grouping, use, digest ?: label->str);
    }
    g_hash_table_destroy(grouping.positions);
    g_array_sort_with_data(grouping.uses, compare_uses, &order);
    return grouping.uses;
}

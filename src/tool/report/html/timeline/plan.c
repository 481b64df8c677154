#include "tool/report/html/timeline/plan.h"

#include "tool/analysis/order.h"
#include "tool/report/html/spotlights.h"

enum {
    BYTES_PER_LANE = 200, /* of the budget, which so sets the most threads */
    BYTES_PER_CELL = 250,
    MAX_LANES = 20000,
    MAX_CELLS = 2000, /* of one lane */
    MAX_SPOTLIGHTS = 1000,
    MAX_LINKED_WAITS = 200000, /* of more, links are sought only in the windows */
    MAX_TEXT_BYTES = 400,      /* about as much of a field as is kept */
    BUCKET_BITS = 3,
    BUCKETS = 64 << BUCKET_BITS,
};

/* How far windows reach beyond their spotlights, as shares of its length. All get the first before
 * any gets the next. */
static const double MARGINS[] = {0.01, 0.25, 2};

struct thread_census {
    uint64_t bytes;
    uint64_t sampled_ns;
    struct spans *spotlights; /* that it has a step in, each with its count of bytes; or NULL */
};

struct census {
    const struct item_source *source;
    const GPtrArray *spotlights;
    guint spotlight_count;
    struct thread_census *threads;
    uint64_t *step_bytes; /* by spotlight */
    uint64_t bytes;
    uint64_t bytes_by_length[ITEM_CLASS_COUNT][BUCKETS];
    uint64_t state_count;
    uint64_t charge_count;
    GHashTable *layers[VIEW_COUNT];

    /* The edges of all possible windows cut time into pieces. Piece i ends before edge i. */
    GArray *edges;
    uint64_t *starting_bytes; /* by piece */
    uint64_t *ending_bytes;
    guint last_piece;
};

static int compare_times(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left;
    int64_t b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

void edges_sort(GArray *edges)
{
    g_array_sort(edges, compare_times);
    int64_t *all = (int64_t *)edges->data;
    guint kept = 0;
    for (guint i = 0; i < edges->len; i++) {
        if (kept == 0 || all[i] != all[kept - 1])
            all[kept++] = all[i];
    }
    g_array_set_size(edges, kept);
}

guint edges_until(const GArray *edges, int64_t time_ns)
{
    guint low = 0;
    for (guint high = edges->len; low < high;) {
        guint middle = low + (high - low) / 2;
        if (g_array_index(edges, int64_t, middle) > time_ns)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* The census. */

static struct span window_of(const struct census *census, guint index, double margin)
{
    const struct spotlight *spotlight = census->spotlights->pdata[index];
    const struct item_source *source = census->source;
    int64_t from_ns = CLAMP(spotlight->from_ns, source->from_ns, source->to_ns);
    int64_t to_ns = CLAMP(spotlight->to_ns, from_ns, source->to_ns);
    int64_t margin_ns = (int64_t)((double)(to_ns - from_ns) * margin) + 1;
    return (struct span){.start_ns = MAX(from_ns - margin_ns, source->from_ns),
                         .end_ns = MIN(to_ns + margin_ns, source->to_ns)};
}

static const struct thread *step_thread(const struct spotlight *spotlight, guint step)
{
    return g_array_index(spotlight->steps, struct spotlight_step, step).thread;
}

/* NULL if an earlier step has the same. */
static const struct thread *new_thread_of_step(const struct spotlight *spotlight, guint step)
{
    for (guint earlier = 0; earlier < step; earlier++) {
        if (step_thread(spotlight, earlier) == step_thread(spotlight, step))
            return NULL;
    }
    return step_thread(spotlight, step);
}

static void spans_add_to(struct spans **spans, struct span span)
{
    *spans = *spans ?: g_new0(struct spans, 1);
    spans_add(*spans, span);
}

static void spans_free(struct spans *spans)
{
    if (spans)
        spans_clear(spans);
    g_free(spans);
}

static void watch_spotlight(struct census *census, guint index)
{
    for (size_t i = 0; i < G_N_ELEMENTS(MARGINS); i++) {
        struct span window = window_of(census, index, MARGINS[i]);
        g_array_append_vals(census->edges, (int64_t[]){window.start_ns, window.end_ns + 1}, 2);
    }
    const struct spotlight *spotlight = census->spotlights->pdata[index];
    struct span window = window_of(census, index, MARGINS[0]);
    window.item = &census->step_bytes[index];
    for (guint step = 0; step < spotlight->steps->len; step++) {
        const struct thread *thread = new_thread_of_step(spotlight, step);
        if (thread)
            spans_add_to(&census->threads[thread->index].spotlights, window);
    }
}

/* About what it adds to the compressed data, and no less than a sixth of its memory. */
static uint64_t item_bytes(const struct item *item)
{
    static const uint8_t BYTES[ITEM_CLASS_COUNT] = {
        [ITEM_ZONE] = 7,   [ITEM_INTERVAL] = 8, [ITEM_INSTANT] = 7, [ITEM_LOSS] = 12,
        [ITEM_STATE] = 12, [ITEM_CPU] = 7,      [ITEM_CHARGE] = 7,  [ITEM_LEVEL] = 8};
    uint64_t bytes = BYTES[item->class] + (item->context != 0);
    for (uint32_t i = 0; item->payload.type && i < item->payload.type->field_count; i++) {
        const struct value *value = &item->payload.values[i];
        bytes += value->kind == TACHO_VALUE_TEXT ? 2 + strnlen(value->text, MAX_TEXT_BYTES) / 4 : 2;
    }
    if (item->site && item->name && item->name != item->site->name)
        bytes += 8 + strnlen(item->name, MAX_TEXT_BYTES) / 4;
    return bytes;
}

/* As in a floating-point number: the highest bit and the three after it. */
static unsigned bucket_of(uint64_t length_ns)
{
    if (length_ns < 1 << BUCKET_BITS)
        return (unsigned)length_ns;
    unsigned shift = 63 - BUCKET_BITS - (unsigned)__builtin_clzll(length_ns);
    return (shift << BUCKET_BITS) + (unsigned)(length_ns >> shift);
}

static int64_t bucket_start_ns(unsigned bucket)
{
    unsigned shift = MAX(bucket >> BUCKET_BITS, 1) - 1;
    return (int64_t)(bucket - (shift << BUCKET_BITS)) << shift;
}

static guint piece_of(struct census *census, int64_t time_ns)
{
    const int64_t *edges = (const int64_t *)census->edges->data;
    guint last = census->last_piece;
    if ((last > 0 && time_ns < edges[last - 1]) ||
        (last < census->edges->len && time_ns >= edges[last]))
        census->last_piece = edges_until(census->edges, time_ns);
    return census->last_piece;
}

static void count_item(void *state, const struct item *item)
{
    struct census *census = state;
    struct thread_census *thread = &census->threads[item->thread->index];
    uint64_t bytes = item_bytes(item);
    census->bytes += bytes;
    census->bytes_by_length[item->class][bucket_of((uint64_t)(item->end_ns - item->start_ns))] +=
        bytes;
    census->starting_bytes[piece_of(census, item->start_ns)] += bytes;
    census->ending_bytes[piece_of(census, item->end_ns)] += bytes;
    census->state_count += item->class == ITEM_STATE && item->rank == RANK_TIMED_CALL;
    thread->bytes += bytes;
    thread->sampled_ns += item->class == ITEM_CPU ? item->weight_ns : 0;
    if (thread->spotlights) {
        SPANS_EACH(span, thread->spotlights, item->start_ns, item->end_ns)
            *(uint64_t *)span->item += bytes;
    }
    if (item->class == ITEM_CHARGE) {
        census->charge_count++;
        layer_add(census->layers[item->view], item->node, item->weight_ns);
    }
}

struct census *census_take(const struct item_source *source, const GPtrArray *spotlights,
                           GError **error)
{
    struct census *census = g_new0(struct census, 1);
    census->source = source;
    census->spotlights = spotlights;
    census->spotlight_count = MIN(spotlights->len, MAX_SPOTLIGHTS);
    census->threads = g_new0(struct thread_census, source->recording->threads->len);
    census->step_bytes = g_new0(uint64_t, census->spotlight_count);
    census->edges = g_array_new(false, false, sizeof(int64_t));
    for (guint i = 0; i < census->spotlight_count; i++)
        watch_spotlight(census, i);
    edges_sort(census->edges);
    census->starting_bytes = g_new0(uint64_t, census->edges->len + 1);
    census->ending_bytes = g_new0(uint64_t, census->edges->len + 1);
    for (enum charge_view view = 0; view < VIEW_COUNT; view++)
        census->layers[view] = layer_new();
    if (!items_read(source, &(struct item_sink){census, count_item, NULL, NULL}, error))
        g_clear_pointer(&census, census_free);
    return census;
}

void census_free(struct census *census)
{
    for (guint i = 0; i < census->source->recording->threads->len; i++)
        spans_free(census->threads[i].spotlights);
    for (enum charge_view view = 0; view < VIEW_COUNT; view++)
        g_hash_table_destroy(census->layers[view]);
    g_array_unref(census->edges);
    g_free(census->threads);
    g_free(census->step_bytes);
    g_free(census->starting_bytes);
    g_free(census->ending_bytes);
    g_free(census);
}

/* Lanes. */

static int compare_by_interest(const void *left, const void *right, void *state)
{
    const struct thread_census *threads = state;
    const struct thread *first = *(const struct thread *const *)left;
    const struct thread *second = *(const struct thread *const *)right;
    const struct thread_census *a = &threads[first->index];
    const struct thread_census *b = &threads[second->index];
    return order_descending(a->spotlights != NULL, b->spotlights != NULL)
               ?: order_descending(a->sampled_ns, b->sampled_ns)
               ?: order_descending(a->bytes, b->bytes)
                  ?: order_ascending(first->index, second->index);
}

static int compare_by_process(const void *left, const void *right)
{
    const struct thread *a = *(const struct thread *const *)left;
    const struct thread *b = *(const struct thread *const *)right;
    return order_ascending(a->process->index, b->process->index)
               ?: order_descending(a->is_main, b->is_main) ?: order_ascending(a->index, b->index);
}

static GPtrArray *threads_in_scope(const struct census *census)
{
    const struct item_source *source = census->source;
    GPtrArray *threads = g_ptr_array_new();
    for (guint i = 0; i < source->recording->threads->len; i++) {
        struct thread *thread = source->recording->threads->pdata[i];
        if (census->threads[i].bytes > 0 ||
            (!thread->is_cut_away && scope_has_thread(source->scope, thread) &&
             scope_overlaps(source->scope, thread->start_ns, thread->end_ns)))
            g_ptr_array_add(threads, thread);
    }
    return threads;
}

/* A thread's share of the cells is its share of the items. */
static int64_t cell_of(const struct plan *plan, const struct census *census,
                       const struct thread *thread)
{
    double share = (double)census->threads[thread->index].bytes / (double)(census->bytes + 1);
    double cells = share * (double)plan->budget_bytes / BYTES_PER_CELL;
    double life_ns = (double)MIN(thread->end_ns, plan->source->to_ns) -
                     (double)MAX(thread->start_ns, plan->source->from_ns);
    return (int64_t)(MAX(life_ns, 0) / CLAMP(cells, 1, MAX_CELLS)) + 1;
}

static void choose_lanes(struct plan *plan, const struct census *census)
{
    g_autoptr(GPtrArray) threads = threads_in_scope(census);
    guint count = (guint)MIN(MIN(plan->budget_bytes / BYTES_PER_LANE, MAX_LANES), threads->len);
    plan->threads_left_out = threads->len - count;
    g_ptr_array_sort_with_data(threads, compare_by_interest, census->threads);
    g_ptr_array_set_size(threads, (gint)count);
    g_ptr_array_sort(threads, compare_by_process);

    guint thread_count = plan->source->recording->threads->len;
    plan->lanes = g_array_new(false, false, sizeof(struct lane));
    plan->lanes_by_thread = g_new(uint16_t, thread_count);
    for (guint i = 0; i < thread_count; i++)
        plan->lanes_by_thread[i] = (uint16_t)count;
    for (guint i = 0; i < count; i++) {
        const struct thread *thread = threads->pdata[i];
        struct lane lane = {i, thread, census->threads[thread->index].sampled_ns,
                            cell_of(plan, census, thread), NULL};
        g_array_append_val(plan->lanes, lane);
        plan->lanes_by_thread[thread->index] = (uint16_t)i;
    }
    g_array_append_vals(plan->lanes, &(struct lane){.index = count}, 1);
}

/* Windows. Each of these functions returns the bytes that it leaves of `room_bytes`. */

static void add_window_of_steps(struct plan *plan, const struct census *census, guint index)
{
    const struct spotlight *spotlight = census->spotlights->pdata[index];
    struct span window = window_of(census, index, MARGINS[0]);
    for (guint step = 0; step < spotlight->steps->len; step++) {
        const struct thread *thread = new_thread_of_step(spotlight, step);
        if (thread && plan_lane(plan, thread)->thread)
            spans_add_to(&plan_lane(plan, thread)->windows, window);
    }
    if (plan->all_windows)
        spans_add(plan->all_windows, window);
}

/* Cheap ones first, so that a few dense spotlights do not crowd out all others. */
static uint64_t choose_windows_of_steps(struct plan *plan, const struct census *census,
                                        uint64_t room_bytes)
{
    uint64_t most_bytes = room_bytes / (census->spotlight_count + 1);
    for (uint64_t least_bytes = 0; least_bytes <= room_bytes; most_bytes = 2 * least_bytes) {
        for (guint i = 0; i < census->spotlight_count; i++) {
            uint64_t bytes = census->step_bytes[i];
            if (bytes < least_bytes || bytes > MIN(most_bytes, room_bytes))
                continue;
            room_bytes -= bytes;
            add_window_of_steps(plan, census, i);
        }
        least_bytes = most_bytes + 1;
    }
    return room_bytes;
}

static uint64_t take_pieces(const struct census *census, bool *is_taken, struct span window,
                            uint64_t room_bytes)
{
    guint first = edges_until(census->edges, window.start_ns);
    guint last = edges_until(census->edges, window.end_ns);
    uint64_t bytes = 0;
    for (guint piece = 0; piece < first && !is_taken[first - 1] && !is_taken[first]; piece++)
        bytes += census->starting_bytes[piece] - census->ending_bytes[piece];
    for (guint piece = first; piece <= last; piece++)
        bytes += is_taken[piece] ? 0 : census->starting_bytes[piece];
    if (bytes > room_bytes)
        return room_bytes;
    memset(is_taken + first, true, last - first + 1);
    return room_bytes - bytes;
}

static void add_window(struct plan *plan, int64_t start_ns, int64_t end_ns)
{
    struct span window = {.start_ns = start_ns, .end_ns = end_ns};
    spans_add(&plan->windows, window);
    if (plan->all_windows)
        spans_add(plan->all_windows, window);
    g_array_append_vals(plan->window_edges, (int64_t[]){start_ns, end_ns}, 2);
}

static uint64_t choose_windows(struct plan *plan, const struct census *census, uint64_t room_bytes)
{
    const int64_t *edges = (const int64_t *)census->edges->data;
    g_autofree bool *is_taken = g_new0(bool, census->edges->len + 1);
    for (size_t margin = 0; margin < G_N_ELEMENTS(MARGINS); margin++) {
        for (guint i = 0; i < census->spotlight_count; i++)
            room_bytes =
                take_pieces(census, is_taken, window_of(census, i, MARGINS[margin]), room_bytes);
    }
    for (guint piece = 1, first = 0; piece < census->edges->len; piece++) {
        first = is_taken[piece - 1] ? first : piece;
        if (is_taken[piece] && !is_taken[piece + 1])
            add_window(plan, edges[first - 1], edges[piece] - 1);
    }
    return room_bytes;
}

/* The longest items. */

static uint64_t class_bytes(const struct census *census, enum item_class class)
{
    uint64_t bytes = 0;
    for (unsigned bucket = 0; bucket < BUCKETS; bucket++)
        bytes += census->bytes_by_length[class][bucket];
    return bytes;
}

static int64_t shortest_within(const uint64_t *bytes_by_length, uint64_t room_bytes)
{
    unsigned bucket = bucket_of(INT64_MAX);
    for (; bucket > 0 && bytes_by_length[bucket - 1] <= room_bytes; bucket--)
        room_bytes -= bytes_by_length[bucket - 1];
    return bucket_start_ns(bucket);
}

/* The classes share the room evenly, and the small ones leave what they do not need. Around an item
 * that is kept, those that are not make several more boxes. */
static void choose_longest(struct plan *plan, const struct census *census, uint64_t room_bytes)
{
    uint64_t bytes[ITEM_CLASS_COUNT];
    for (enum item_class class = 0; class < ITEM_CLASS_COUNT; class ++)
        bytes[class] = class_bytes(census, class);
    for (unsigned left = ITEM_CLASS_COUNT; left > 0; left--) {
        enum item_class least = 0;
        for (enum item_class class = 1; class < ITEM_CLASS_COUNT; class ++)
            least = bytes[class] < bytes[least] ? class : least;
        uint64_t share_bytes = room_bytes / left;
        if (bytes[least] > share_bytes)
            plan->shortest_ns[least] =
                shortest_within(census->bytes_by_length[least], share_bytes / 5);
        room_bytes -= MIN(bytes[least], share_bytes);
        bytes[least] = UINT64_MAX;
    }
}

struct plan *plan_new(const struct census *census, size_t budget_bytes)
{
    struct plan *plan = g_new0(struct plan, 1);
    plan->source = census->source;
    plan->budget_bytes = budget_bytes;
    plan->keeps_all = census->bytes <= budget_bytes;
    plan->window_edges = g_array_new(false, false, sizeof(int64_t));
    plan->charge_count = census->charge_count;
    memcpy(plan->layers, census->layers, sizeof plan->layers);
    choose_lanes(plan, census);
    if (plan->keeps_all) {
        add_window(plan, plan->source->from_ns, plan->source->to_ns);
        return plan;
    }
    if (census->state_count > MAX_LINKED_WAITS)
        plan->all_windows = g_new0(struct spans, 1);
    /* A fifth each is for the steps, for the windows and for the longest. The rest is for sums. */
    uint64_t fifth_bytes = budget_bytes / 5;
    uint64_t left_bytes = choose_windows_of_steps(plan, census, fifth_bytes);
    left_bytes = choose_windows(plan, census, left_bytes + fifth_bytes);
    choose_longest(plan, census, left_bytes + fifth_bytes);
    return plan;
}

void plan_free(struct plan *plan)
{
    for (guint i = 0; i < plan->lanes->len; i++)
        spans_free(g_array_index(plan->lanes, struct lane, i).windows);
    spans_free(plan->all_windows);
    spans_clear(&plan->windows);
    g_array_unref(plan->lanes);
    g_array_unref(plan->window_edges);
    g_free(plan->lanes_by_thread);
    g_free(plan);
}

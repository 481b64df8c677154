#include "tool/report/html/timeline/ledger.h"

#include "tool/analysis/order.h"
#include "tool/util/each.h"
#include "tool/util/text.h"

enum {
    MAX_CELLS = 500,
    FEWEST_CELLS = 8,        /* before threads are pooled */
    MAX_NODES = 40000,       /* of CPU time, as in the whole run's view, whose nodes they are */
    FEW_NODES = 8000,        /* if that many would leave the grid coarse */
    MAX_WHOLE_NODES = 40000, /* that samples in windows add, to keep their own stacks */
    BYTES_PER_NODE = 100,    /* of the budget, so that a smaller one also brings fewer names */
    VIEW_ZONES = VIEW_COUNT,

    /* About what a sum adds to the compressed data. */
    CPU_SUM_BYTES = 2,
    WAIT_SUM_BYTES = 5,
    ZONE_SUM_BYTES = 14,
};

union sum_key {
    struct {
        uint64_t id : 26; /* a node of the page, or a zone's label */
        uint64_t last : 10;
        uint64_t first : 10;
        uint64_t view : 2;
        uint64_t lane : 16;
    };
    uint64_t bits;
    void *pointer;
};

struct zone_sum {
    uint64_t calls;
    uint64_t total_ns;
    uint64_t max_ns;
};

struct kept_charge {
    int64_t start_ns;
    uint64_t weight_ns;
    uint32_t node;
    uint16_t lane;
    uint16_t view;
};

struct ledger {
    struct plan *plan;
    struct html_page *page;
    GHashTable *cuts[VIEW_COUNT];
    guint max_page_nodes;
    GArray *kept;

    int64_t origin_ns;
    int64_t step_ns;
    bool pools_threads;
    GHashTable *sums; /* a weight, or a struct zone_sum */
    size_t sums_bytes;
    size_t room_bytes;
};

/* 1, 2, 5, 10 and so on. */
static int64_t first_step_ns(int64_t length_ns)
{
    for (int64_t power = 1;; power *= 10) {
        for (const int *digit = (const int[]){1, 2, 5, 0}; *digit; digit++) {
            if (length_ns / (power * *digit) < MAX_CELLS)
                return power * *digit;
        }
    }
}

struct ledger *ledger_new(struct plan *plan, struct html_page *page)
{
    struct ledger *ledger = g_new0(struct ledger, 1);
    ledger->plan = plan;
    ledger->page = page;
    size_t affordable_nodes = plan->budget_bytes / BYTES_PER_NODE;
    ledger->max_page_nodes = page->nodes->len + MIN(MAX_WHOLE_NODES, affordable_nodes);
    ledger->kept = g_array_new(false, false, sizeof(struct kept_charge));
    ledger->step_ns = first_step_ns(plan->source->to_ns - plan->source->from_ns);
    ledger->origin_ns = plan->source->from_ns - plan->source->from_ns % ledger->step_ns;
    ledger->sums = g_hash_table_new(packed_key_hash, NULL);
    ledger->room_bytes = plan->budget_bytes * 2 / 5;
    size_t max_nodes =
        plan->charge_count * CPU_SUM_BYTES > ledger->room_bytes ? FEW_NODES : MAX_NODES;
    max_nodes = MIN(max_nodes, affordable_nodes);
    for (enum charge_view view = 0; view < VIEW_COUNT; view++)
        ledger->cuts[view] = layer_cuts_new(page->flames, plan->layers[view],
                                            view == VIEW_CPU ? max_nodes : max_nodes / 2);
    return ledger;
}

void ledger_free(struct ledger *ledger)
{
    TABLE_EACH(entry, ledger->sums) {
        if ((union sum_key){.pointer = entry.key}.view == VIEW_ZONES)
            g_free(entry.value);
    }
    for (enum charge_view view = 0; view < VIEW_COUNT; view++)
        g_hash_table_destroy(ledger->cuts[view]);
    g_hash_table_destroy(ledger->sums);
    g_array_unref(ledger->kept);
    g_free(ledger);
}

static uint32_t thinned_node(const struct ledger *ledger, const struct item *item)
{
    void *cut = g_hash_table_lookup(ledger->cuts[item->view], GUINT_TO_POINTER(item->node));
    return html_node_number(ledger->page, GPOINTER_TO_UINT(cut) ?: item->node);
}

void ledger_keep_charge(struct ledger *ledger, const struct lane *lane, const struct item *item)
{
    if (item->weight_ns == 0)
        return;
    bool is_whole =
        ledger->page->nodes->len < ledger->max_page_nodes && plan_is_in_window(ledger->plan, item);
    struct kept_charge charge = {item->start_ns, item->weight_ns,
                                 is_whole ? html_node_number(ledger->page, item->node)
                                          : thinned_node(ledger, item),
                                 (uint16_t)lane->index, (uint16_t)item->view};
    g_array_append_val(ledger->kept, charge);
}

/* Sums. */

static unsigned position_of(const struct ledger *ledger, int64_t time_ns)
{
    const struct item_source *source = ledger->plan->source;
    int64_t since_ns = CLAMP(time_ns, source->from_ns, source->to_ns) - ledger->origin_ns;
    return (unsigned)(since_ns / ledger->step_ns * 2 + (since_ns % ledger->step_ns != 0));
}

static void add_weight(struct ledger *ledger, union sum_key key, uint64_t weight_ns)
{
    key.lane = ledger->pools_threads ? 0 : key.lane;
    uint64_t before_ns = GPOINTER_TO_SIZE(g_hash_table_lookup(ledger->sums, key.pointer));
    if (g_hash_table_insert(ledger->sums, key.pointer, GSIZE_TO_POINTER(before_ns + weight_ns)))
        ledger->sums_bytes += key.view == VIEW_CPU ? CPU_SUM_BYTES : WAIT_SUM_BYTES;
}

static void add_calls(struct ledger *ledger, union sum_key key, const struct zone_sum *more)
{
    key.lane = ledger->pools_threads ? 0 : key.lane;
    struct zone_sum *sum = g_hash_table_lookup(ledger->sums, key.pointer);
    if (!sum) {
        g_hash_table_insert(ledger->sums, key.pointer, sum = g_new0(struct zone_sum, 1));
        ledger->sums_bytes += ZONE_SUM_BYTES;
    }
    sum->calls += more->calls;
    sum->total_ns += more->total_ns;
    sum->max_ns = MAX(sum->max_ns, more->max_ns);
}

static unsigned position_after_doubling(unsigned position)
{
    return position / 4 * 2 + (position % 4 != 0);
}

static void sum_again(struct ledger *ledger, bool doubles_step)
{
    g_autoptr(GHashTable) finer = ledger->sums;
    ledger->sums = g_hash_table_new(packed_key_hash, NULL);
    ledger->sums_bytes = 0;
    ledger->step_ns *= doubles_step ? 2 : 1;
    TABLE_EACH(entry, finer) {
        union sum_key key = {.pointer = entry.key};
        if (doubles_step) {
            key.first = position_after_doubling(key.first);
            key.last = position_after_doubling(key.last);
        }
        if (key.view == VIEW_ZONES) {
            add_calls(ledger, key, entry.value);
            g_free(entry.value);
        } else {
            add_weight(ledger, key, GPOINTER_TO_SIZE(entry.value));
        }
    }
}

/* With one cell and threads pooled, the number of nodes and of names bounds the sums. */
static void make_room(struct ledger *ledger)
{
    while (ledger->sums_bytes > ledger->room_bytes) {
        int64_t cells = (ledger->plan->source->to_ns - ledger->origin_ns) / ledger->step_ns;
        bool pools_now = cells < FEWEST_CELLS && !ledger->pools_threads;
        if (cells == 0 && !pools_now)
            return;
        ledger->pools_threads |= pools_now;
        sum_again(ledger, !pools_now);
    }
}

void ledger_sum_charge(struct ledger *ledger, const struct lane *lane, const struct item *item)
{
    if (item->weight_ns == 0)
        return;
    union sum_key key = {{thinned_node(ledger, item), .view = item->view, .lane = lane->index}};
    key.first = key.last = position_of(ledger, item->start_ns);
    if (item->view == VIEW_CPU)
        add_weight(ledger, key, item->weight_ns);
    for (int64_t time_ns = item->start_ns; time_ns < item->end_ns;) {
        int64_t cell = (time_ns - ledger->origin_ns) / ledger->step_ns;
        int64_t end_ns = MIN(ledger->origin_ns + (cell + 1) * ledger->step_ns, item->end_ns);
        key.first = key.last = (uint64_t)cell * 2 + 1;
        add_weight(ledger, key, (uint64_t)(end_ns - time_ns));
        time_ns = end_ns;
    }
    make_room(ledger);
}

void ledger_sum_zone(struct ledger *ledger, const struct lane *lane, const struct item *item,
                     uint32_t label)
{
    if (item->is_open)
        return;
    uint64_t length_ns = (uint64_t)(item->end_ns - item->start_ns);
    union sum_key key = {{label, position_of(ledger, item->end_ns),
                          position_of(ledger, item->start_ns), VIEW_ZONES, lane->index}};
    add_calls(ledger, key, &(struct zone_sum){1, length_ns, length_ns});
    make_room(ledger);
}

/* Packing. Charges and sums both go in runs that differ only in what is packed for each. */

static int compare_charges(const void *left, const void *right)
{
    const struct kept_charge *a = left;
    const struct kept_charge *b = right;
    return order_ascending(a->lane, b->lane) ?: order_ascending(a->view, b->view)
               ?: (a->start_ns > b->start_ns) - (a->start_ns < b->start_ns);
}

static void pack_kept(struct ledger *ledger, struct pack *pack)
{
    g_array_sort(ledger->kept, compare_charges);
    const struct kept_charge *all = (const struct kept_charge *)ledger->kept->data;
    guint count = ledger->kept->len;
    pack_uint(pack, COLUMN_SHAPE, count);
    for (guint first = 0, end = 0; first < count; first = end) {
        int64_t before_ns = 0;
        for (; end < count && all[end].lane == all[first].lane && all[end].view == all[first].view;
             end++) {
            pack_int(pack, COLUMN_STARTS, all[end].start_ns - before_ns);
            pack_uint(pack, COLUMN_WEIGHTS, all[end].weight_ns);
            pack_uint(pack, COLUMN_NODES, all[end].node);
            before_ns = all[end].start_ns;
        }
        pack_uint(pack, COLUMN_SHAPE, all[first].lane);
        pack_uint(pack, COLUMN_SHAPE, all[first].view);
        pack_uint(pack, COLUMN_SHAPE, end - first);
    }
}

static int compare_keys(const void *left, const void *right)
{
    return order_ascending(((const union sum_key *)left)->bits,
                           ((const union sum_key *)right)->bits);
}

static bool is_in_run(union sum_key key, union sum_key first)
{
    key.id = first.id;
    return key.bits == first.bits;
}

static void pack_sum(const struct ledger *ledger, struct pack *pack, union sum_key key)
{
    const struct zone_sum *sum = g_hash_table_lookup(ledger->sums, key.pointer);
    pack_uint(pack, COLUMN_WEIGHTS, key.view == VIEW_ZONES ? sum->total_ns : GPOINTER_TO_SIZE(sum));
    if (key.view == VIEW_ZONES) {
        pack_uint(pack, COLUMN_COUNTS, sum->calls);
        pack_uint(pack, COLUMN_LENGTHS, sum->max_ns);
    }
}

static void pack_sums(const struct ledger *ledger, struct pack *pack)
{
    guint count;
    g_autofree union sum_key *keys =
        (union sum_key *)g_hash_table_get_keys_as_array(ledger->sums, &count);
    qsort(keys, count, sizeof *keys, compare_keys);
    pack_uint(pack, COLUMN_SHAPE, count);
    for (guint first = 0, end = 0; first < count; first = end) {
        for (; end < count && is_in_run(keys[end], keys[first]); end++) {
            pack_uint(pack, COLUMN_NODES,
                      (uint64_t)keys[end].id - (end > first ? (uint64_t)keys[end - 1].id : 0));
            pack_sum(ledger, pack, keys[end]);
        }
        pack_uint(pack, COLUMN_SHAPE, keys[first].lane);
        pack_uint(pack, COLUMN_SHAPE, keys[first].view);
        pack_uint(pack, COLUMN_SHAPE, end - first);
        pack_uint(pack, COLUMN_SHAPE, keys[first].first);
        pack_uint(pack, COLUMN_SHAPE, (uint64_t)keys[first].last - keys[first].first);
    }
}

void ledger_pack(struct ledger *ledger, struct pack *pack)
{
    pack_uint(pack, COLUMN_SHAPE, (uint64_t)ledger->origin_ns);
    pack_uint(pack, COLUMN_SHAPE, (uint64_t)ledger->step_ns);
    pack_uint(pack, COLUMN_SHAPE, ledger->pools_threads);
    pack_kept(ledger, pack);
    pack_sums(ledger, pack);
}

char *ledger_note_new(const struct ledger *ledger)
{
    if (g_hash_table_size(ledger->sums) == 0)
        return NULL;
    return g_strdup_printf(
        "A selection beyond the full detail widens to steps of %s%s, so that its "
        "figures stay exact.",
        text_duration(ledger->step_ns).text, ledger->pools_threads ? " and to all threads" : "");
}

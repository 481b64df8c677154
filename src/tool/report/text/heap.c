/* The heap: each allocator's totals and the peaks, then by caller what was live at the peak, what
 * is still live and what was allocated. */
#include "tool/analysis/frames.h"
#include "tool/report/text/heap_cells.h"

#include <math.h>

static const struct column TOTAL_COLUMNS[] = {
    {"Live", COLUMN_NUMBER},      {"±", COLUMN_NUMBER},       {"Blocks", COLUMN_NUMBER},
    {"Allocated", COLUMN_NUMBER}, {"±", COLUMN_NUMBER},       {"Blocks", COLUMN_NUMBER},
    {"PID", COLUMN_NUMBER},       {"Allocator", COLUMN_TEXT}, {0},
};

static const struct column PEAK_COLUMNS[] = {
    {"Peak", COLUMN_NUMBER}, {"±", COLUMN_NUMBER}, {"At", COLUMN_NUMBER},
    {"PID", COLUMN_NUMBER},  {"Of", COLUMN_TEXT},  {0},
};

static const struct column CALLER_COLUMNS[] = {
    {"Bytes", COLUMN_NUMBER},
    {"±", COLUMN_NUMBER},
    {"Blocks", COLUMN_NUMBER},
    {"PID", COLUMN_NUMBER},
    {"Allocator", COLUMN_TEXT},
    {"Allocated in", COLUMN_CODE},
    {0},
};

static const char *const TITLES[] = {
    [HEAP_BY_LIVE] = "Still live at the end",
    [HEAP_BY_ALLOCATED] = "Allocated, freed or not",
    [HEAP_BY_PEAK] = "Live at the peak",
};

static struct number_text cell_share(uint64_t margin_bytes, uint64_t bytes)
{
    struct number_text cell = {""};
    if (bytes > 0)
        g_snprintf(cell.text, sizeof cell.text, "%.0f%%",
                   ceil(100.0 * (double)margin_bytes / (double)bytes));
    return cell;
}

static struct number_text cell_margin(const struct heap_use *use, enum heap_order order)
{
    const struct heap_amount *amount = heap_use_amount(use, order);
    return cell_share(order == HEAP_BY_PEAK ? heap_peak_margin(amount, &use->allocated)
                                            : heap_amount_margin(amount),
                      amount->bytes);
}

/* An array of struct heap_use, largest first, and without those that have nothing. */
static GArray *uses_rank(const struct report *report, heap_labeller *labeller,
                         enum heap_order order)
{
    GArray *ranked = heap_rank(report->summary->heap, labeller, order);
    guint count = ranked->len;
    while (count > 0 &&
           heap_use_amount(&g_array_index(ranked, struct heap_use, count - 1), order)->bytes == 0)
        count--;
    return g_array_set_size(ranked, count);
}

/* They come first among the groups. */
static size_t peaks_count(const GPtrArray *groups)
{
    size_t count = 0;
    while (count < groups->len && ((const struct heap_group *)groups->pdata[count])->peak.bytes > 0)
        count++;
    return count;
}

static void print_peaks(const struct report *report, struct page *page)
{
    const GPtrArray *groups = report->summary->heap->groups;
    size_t count = peaks_count(groups);
    size_t shown = section_begin(report, page, "Peak of the heap", count);
    struct table *table = table_new(PEAK_COLUMNS);
    for (size_t i = 0; i < shown; i++) {
        const struct heap_group *group = groups->pdata[i];
        TABLE_ADD(
            table, text_bytes(group->peak.bytes).text,
            cell_share(heap_peak_margin(&group->peak, &group->allocated), group->peak.bytes).text,
            text_duration(group->peak_ns).text, cell_heap_pid(report, group->process).text,
            heap_group_name(group));
    }
    section_end(report, page, table, count);
}

static void print_totals(const struct report *report, struct page *page, const GArray *totals)
{
    size_t shown = section_begin(report, page, "Heap, estimated from samples", totals->len);
    struct table *table = table_new(TOTAL_COLUMNS);
    for (size_t i = 0; i < shown; i++) {
        const struct heap_use *use = &g_array_index(totals, struct heap_use, i);
        TABLE_ADD(table, text_bytes(use->live.bytes).text, cell_margin(use, HEAP_BY_LIVE).text,
                  text_count(heap_amount_blocks(&use->live)).text,
                  text_bytes(use->allocated.bytes).text, cell_margin(use, HEAP_BY_ALLOCATED).text,
                  text_count(heap_amount_blocks(&use->allocated)).text,
                  cell_heap_pid(report, use->process).text, use->allocator);
    }
    section_end(report, page, table, totals->len);
}

static void print_callers(const struct report *report, struct page *page, enum heap_order order,
                          bool names_allocator)
{
    g_autoptr(GArray) ranked = uses_rank(report, heap_callers_append, order);
    const struct heap_use *uses = (const struct heap_use *)ranked->data;
    size_t count = ranked->len;
    size_t shown = section_begin(report, page, TITLES[order], count);
    struct table *table = table_new(CALLER_COLUMNS);
    for (const struct heap_use *use = uses; use < uses + shown; use++) {
        const struct heap_amount *amount = heap_use_amount(use, order);
        g_autoptr(GString) callers = g_string_new(NULL);
        heap_callers_append(callers, use->stack);
        TABLE_ADD(table, text_bytes(amount->bytes).text, cell_margin(use, order).text,
                  text_count(heap_amount_blocks(amount)).text,
                  cell_heap_pid(report, use->process).text, names_allocator ? use->allocator : "",
                  callers->str);
    }
    section_end(report, page, table, count);
}

static void print_heap(const struct report *report, struct page *page)
{
    g_autoptr(GArray) totals = heap_rank(report->summary->heap, NULL, HEAP_BY_LIVE);
    print_totals(report, page, totals);
    if (totals->len == 0) {
        if (report->detail == DETAIL_FULL)
            page_print(page, "  ", "Allocations are sampled under the setting heap=on.");
        return;
    }
    bool names_allocator = false;
    for (guint i = 0; i < totals->len; i++)
        names_allocator |=
            !g_str_equal(g_array_index(totals, struct heap_use, i).allocator, HEAP_MALLOC);
    print_peaks(report, page);
    if (report->detail != DETAIL_SUMMARY)
        print_callers(report, page, HEAP_BY_PEAK, names_allocator);
    print_callers(report, page, HEAP_BY_LIVE, names_allocator);
    if (report->detail == DETAIL_FULL)
        print_callers(report, page, HEAP_BY_ALLOCATED, names_allocator);
}

static void write_use(struct json *json, const struct heap_use *use, bool has_stack)
{
    json_begin_object(json);
    json_put_uint(json, "pid", use->process->pid);
    json_put_string(json, "allocator", use->allocator);
    if (has_stack)
        key_of_heap_stack(json, use->stack);
    json_put_uint(json, "live_bytes", use->live.bytes);
    json_put_uint(json, "live_margin_bytes", heap_amount_margin(&use->live));
    json_put_uint(json, "live_blocks", heap_amount_blocks(&use->live));
    json_put_uint(json, "allocated_bytes", use->allocated.bytes);
    json_put_uint(json, "allocated_margin_bytes", heap_amount_margin(&use->allocated));
    json_put_uint(json, "allocated_blocks", heap_amount_blocks(&use->allocated));
    bool has_peak = use->group->has_peak;
    json_put_uint_or_null(json, "peak_bytes", has_peak, use->peak.bytes);
    json_put_uint_or_null(json, "peak_margin_bytes", has_peak,
                          heap_peak_margin(&use->peak, &use->allocated));
    json_put_uint_or_null(json, "peak_blocks", has_peak, heap_amount_blocks(&use->peak));
    json_end_object(json);
}

/* Takes the array. */
static void write_uses(const struct report *report, struct json *json, const char *key,
                       GArray *uses, bool has_stacks)
{
    json_put_array(json, key);
    for (size_t i = 0; i < MIN(uses->len, report->limit); i++)
        write_use(json, &g_array_index(uses, struct heap_use, i), has_stacks);
    json_end_array(json);
    g_array_unref(uses);
}

static void write_peaks(const struct report *report, struct json *json)
{
    const GPtrArray *groups = report->summary->heap->groups;
    size_t count = MIN(peaks_count(groups), report->limit);
    json_put_array(json, "heap_peaks");
    for (size_t i = 0; i < count; i++) {
        const struct heap_group *group = groups->pdata[i];
        json_begin_object(json);
        keys_of_heap_group(json, group);
        json_put_int(json, "time_ns", group->peak_ns);
        json_put_uint(json, "bytes", group->peak.bytes);
        json_put_uint(json, "margin_bytes", heap_peak_margin(&group->peak, &group->allocated));
        json_put_bool(json, "from_markers", !group->is_peak_stored);
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_heap(const struct report *report, struct json *json)
{
    const struct heap *heap = report->summary->heap;
    write_uses(report, json, "allocators", heap_rank(heap, NULL, HEAP_BY_LIVE), false);
    write_uses(report, json, "heap", heap_rank(heap, folded_append, HEAP_BY_LIVE), true);
    write_peaks(report, json);
    write_uses(report, json, "heap_at_peak", uses_rank(report, folded_append, HEAP_BY_PEAK), true);
}

const struct report_section REPORT_HEAP = {SUMMARY_HEAP, print_heap, write_heap};

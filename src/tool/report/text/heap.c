/* The heap: each allocator's totals, then what is still live and what was allocated, by caller. */
#include "tool/analysis/frames.h"
#include "tool/report/text/section.h"

#include <math.h>

enum {
    SHOWN_CALLERS = 4
};

static const struct column TOTAL_COLUMNS[] = {
    {"Live", COLUMN_NUMBER},      {"±", COLUMN_NUMBER},       {"Blocks", COLUMN_NUMBER},
    {"Allocated", COLUMN_NUMBER}, {"±", COLUMN_NUMBER},       {"Blocks", COLUMN_NUMBER},
    {"PID", COLUMN_NUMBER},       {"Allocator", COLUMN_TEXT}, {0},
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

static struct number_text cell_margin(const struct heap_amount *amount)
{
    struct number_text cell = {""};
    if (amount->bytes > 0)
        g_snprintf(cell.text, sizeof cell.text, "%.0f%%",
                   ceil(100.0 * (double)heap_amount_margin(amount) / (double)amount->bytes));
    return cell;
}

static struct number_text cell_pid(const struct report *report, const struct heap_use *use)
{
    struct number_text cell = {""};
    if (report->summary->processes->len > 1)
        g_snprintf(cell.text, sizeof cell.text, "%u", use->process->pid);
    return cell;
}

/* "grow (table.c:12) ← insert ← serve" */
static void callers_append(GString *label, const struct stack *stack)
{
    stack = stack_skip_plumbing(stack);
    g_string_append(label, stack->frame->function->name);
    if (stack->frame->file && stack->frame->line != 0) {
        g_autofree char *file = g_path_get_basename(stack->frame->file);
        g_string_append_printf(label, " (%s:%u)", file, stack->frame->line);
    }
    for (int i = 1; i < SHOWN_CALLERS && stack->caller; i++) {
        if (g_str_equal(stack->frame->function->name, "main"))
            break;
        stack = stack_skip_plumbing(stack->caller);
        g_string_append_printf(label, " ← %s", stack->frame->function->name);
    }
}

static void print_totals(const struct report *report, struct page *page, const GArray *totals)
{
    size_t shown = section_begin(report, page, "Heap, estimated from samples", totals->len);
    struct table *table = table_new(TOTAL_COLUMNS);
    for (size_t i = 0; i < shown; i++) {
        const struct heap_use *use = &g_array_index(totals, struct heap_use, i);
        TABLE_ADD(table, text_bytes(use->live.bytes).text, cell_margin(&use->live).text,
                  text_count(heap_amount_blocks(&use->live)).text,
                  text_bytes(use->allocated.bytes).text, cell_margin(&use->allocated).text,
                  text_count(heap_amount_blocks(&use->allocated)).text, cell_pid(report, use).text,
                  use->allocator);
    }
    section_end(report, page, table, totals->len);
}

static void print_callers(const struct report *report, struct page *page, enum heap_order order,
                          bool names_allocator)
{
    g_autoptr(GArray) ranked = heap_rank(report->summary->heap, callers_append, order);
    const struct heap_use *uses = (const struct heap_use *)ranked->data;
    bool is_live = order == HEAP_BY_LIVE;
    size_t count = ranked->len;
    while (is_live && count > 0 && uses[count - 1].live.bytes == 0)
        count--;

    size_t shown = section_begin(
        report, page, is_live ? "Still live at the end" : "Allocated, freed or not", count);
    struct table *table = table_new(CALLER_COLUMNS);
    for (const struct heap_use *use = uses; use < uses + shown; use++) {
        const struct heap_amount *amount = is_live ? &use->live : &use->allocated;
        g_autoptr(GString) callers = g_string_new(use->stack ? NULL : "[unknown]");
        if (use->stack)
            callers_append(callers, use->stack);
        TABLE_ADD(table, text_bytes(amount->bytes).text, cell_margin(amount).text,
                  text_count(heap_amount_blocks(amount)).text, cell_pid(report, use).text,
                  names_allocator ? use->allocator : "", callers->str);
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
    print_callers(report, page, HEAP_BY_LIVE, names_allocator);
    if (report->detail == DETAIL_FULL)
        print_callers(report, page, HEAP_BY_ALLOCATED, names_allocator);
}

static void write_use(struct json *json, const struct heap_use *use, bool has_stack)
{
    json_begin_object(json);
    json_put_uint(json, "pid", use->process->pid);
    json_put_string(json, "allocator", use->allocator);
    if (has_stack) {
        g_autoptr(GString) stack = g_string_new(NULL);
        if (use->stack)
            folded_append(stack, use->stack);
        json_put_string(json, "stack", use->stack ? stack->str : NULL);
    }
    json_put_uint(json, "live_bytes", use->live.bytes);
    json_put_uint(json, "live_margin_bytes", heap_amount_margin(&use->live));
    json_put_uint(json, "live_blocks", heap_amount_blocks(&use->live));
    json_put_uint(json, "allocated_bytes", use->allocated.bytes);
    json_put_uint(json, "allocated_margin_bytes", heap_amount_margin(&use->allocated));
    json_put_uint(json, "allocated_blocks", heap_amount_blocks(&use->allocated));
    json_end_object(json);
}

static void write_uses(const struct report *report, struct json *json, const char *key,
                       heap_labeller *labeller)
{
    g_autoptr(GArray) uses = heap_rank(report->summary->heap, labeller, HEAP_BY_LIVE);
    json_put_array(json, key);
    for (size_t i = 0; i < MIN(uses->len, report->limit); i++)
        write_use(json, &g_array_index(uses, struct heap_use, i), labeller != NULL);
    json_end_array(json);
}

static void write_heap(const struct report *report, struct json *json)
{
    write_uses(report, json, "allocators", NULL);
    write_uses(report, json, "heap", folded_append);
}

const struct report_section REPORT_HEAP = {SUMMARY_HEAP, print_heap, write_heap};

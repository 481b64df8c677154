/* The section that says who waits for whom, and which threads are the bottleneck. */
#include "tool/analysis/frames.h"
#include "tool/analysis/links/links.h"
#include "tool/report/text/section.h"

enum {
    SHOWN_CALLERS = 2,
    LEAST_PERCENT = 2 /* of an occupation or a wait, to be shown in text */
};

static const struct {
    const char *name;
    const char *words;
} DOINGS[DOING_COUNT] = {
    [DOING_CPU] = {"cpu", "computing"},
    [DOING_RUNNABLE] = {"runnable", "waiting for a CPU"},
    [DOING_IO] = {"io", "waiting for I/O"},
    [DOING_SLEEP] = {"sleep", "sleeping"},
    [DOING_EVENT] = {"event", "waiting for an event"},
    [DOING_LOCK] = {"lock", "waiting for a lock"},
    [DOING_OTHER] = {"other", "waiting"},
};

static const struct column WAIT_COLUMNS[] = {
    {"Time", COLUMN_NUMBER}, {"Waiter", COLUMN_TEXT}, {"Waits for", COLUMN_TEXT},
    {"By", COLUMN_TEXT},     {"In", COLUMN_CODE},     {0},
};

static double percent_of(uint64_t part_ns, uint64_t whole_ns)
{
    return 100.0 * (double)part_ns / (double)MAX(whole_ns, 1);
}

/* "computing in squeeze (zip.c:12) < stage" */
static char *occupation_text(const struct occupation *occupation)
{
    GString *text = g_string_new(DOINGS[occupation->doing].words);
    const struct stack *stack = occupation->doing == DOING_RUNNABLE ? NULL : occupation->stack;
    if (stack) {
        g_autofree char *place = cell_user_place(stack, SHOWN_CALLERS);
        g_string_append_printf(text, ", mostly in %s", place);
    }
    return g_string_free(text, false);
}

static void print_occupations(const struct occupation *occupations, struct page *page)
{
    uint64_t total_ns = 0;
    for (int i = 0; i < DOING_COUNT; i++)
        total_ns += occupations[i].total_ns;
    for (int i = 0; i < DOING_COUNT; i++) {
        double percent = percent_of(occupations[i].total_ns, total_ns);
        g_autofree char *lead = g_strdup_printf("  %3.0f%%  ", percent);
        g_autofree char *text = occupation_text(&occupations[i]);
        if (percent >= LEAST_PERCENT)
            page_print_code(page, lead, text);
    }
}

static void print_knot(const struct bottleneck *bottleneck, const struct knot *knot,
                       const char *title, struct page *page)
{
    const struct party_wait *through = knot->through;
    bool is_group = knot->party->threads->len > 1;
    page_print(page, "", "%s: %s.", title, knot->party->label);
    if (through && through->stack && through->total_ns >= knot->awaited_ns / 2 &&
        (through->kind == LINK_LOCK || through->kind == LINK_FILE_LOCK)) {
        g_autofree char *place = cell_user_place(through->stack, 1);
        g_autofree char *text = g_strdup_printf("%s the lock that others wanted in %s.",
                                                is_group ? "They held" : "It held", place);
        page_print_code(page, "  ", text);
    }
    page_print(page, "  ",
               "Others waited for %s, directly or not, for %s (%.0f%% of the time), "
               "while %s:",
               is_group ? "these" : "it", text_duration((int64_t)knot->awaited_ns).text,
               percent_of(knot->awaited_ns, bottleneck->elapsed_ns),
               is_group ? "they were" : "it was");
    print_occupations(knot->occupations, page);
}

static void print_verdict(const struct bottleneck *bottleneck, struct page *page)
{
    if (bottleneck->verdict == BOTTLENECK_LOCK)
        page_print(page, "", "Bottleneck: a lock, whose holders are not known.");
    if (bottleneck->verdict == BOTTLENECK_NONE)
        page_print(page, "", "No bottleneck: no thread holds up the others' work for long.");
    if (bottleneck->verdict == BOTTLENECK_IDLE)
        page_print(page, "", "No bottleneck: the threads are idle most of the time.");
    if (bottleneck->verdict == BOTTLENECK_UNKNOWN)
        page_print(page, "", "The bottleneck is not known: too few waits name who ended them.");
    if (bottleneck->busiest) {
        page_print(page, "  ", "The busiest is %s:", bottleneck->busiest);
        print_occupations(bottleneck->busiest_occupations, page);
    }
    for (guint i = 0; bottleneck->verdict == BOTTLENECK_FOUND && i < bottleneck->knots->len; i++)
        print_knot(bottleneck, &g_array_index(bottleneck->knots, struct knot, i),
                   i == 0 ? "Bottleneck" : "Next", page);
}

static void print_coverage(const struct bottleneck *bottleneck, struct page *page)
{
    const struct occupation *rest = &bottleneck->unlinked;
    g_autofree char *text = occupation_text(rest);
    g_autofree char *more = g_strdup_printf(" Of the rest, %s was spent %s.",
                                            text_duration((int64_t)rest->total_ns).text, text);
    if (percent_of(bottleneck->waiting_ns, bottleneck->elapsed_ns) >= LEAST_PERCENT)
        page_print(page, "  ", "Who ended the wait is known for %.0f%% of %s of waiting.%s",
                   percent_of(bottleneck->linked_ns, bottleneck->waiting_ns),
                   text_duration((int64_t)bottleneck->waiting_ns).text,
                   percent_of(rest->total_ns, bottleneck->elapsed_ns) >= 10 ? more : "");
    if (bottleneck->is_cut_short)
        page_print(page, "  ",
                   "There was no room for all the waits; choose fewer with --from and --to.");
}

static void print_waits(const struct report *report, struct page *page)
{
    const struct bottleneck *bottleneck = report->summary->bottleneck;
    g_autoptr(GPtrArray) waits = g_ptr_array_new();
    for (guint i = 0; i < bottleneck->waits->len; i++) {
        struct party_wait *wait = bottleneck->waits->pdata[i];
        if (percent_of(wait->total_ns, bottleneck->elapsed_ns) >= LEAST_PERCENT)
            g_ptr_array_add(waits, wait);
    }
    if (waits->len == 0)
        return;
    size_t shown = section_begin(report, page, "Who waits for whom", waits->len);
    struct table *table = table_new(WAIT_COLUMNS);
    for (size_t i = 0; i < shown; i++) {
        const struct party_wait *wait = waits->pdata[i];
        g_autofree char *by =
            g_strconcat(link_kind_name(wait->kind), wait->is_idle ? ", idle" : "", NULL);
        g_autofree char *place = cell_user_place(wait->stack, 1);
        const char *waker = wait->waker ? wait->waker->label : wait->peer ?: "(not recorded)";
        TABLE_ADD(table, text_duration((int64_t)wait->total_ns).text, wait->waiter->label,
                  wait->waker == wait->waiter ? "each other" : waker, by, place);
    }
    section_end(report, page, table, waits->len);
}

/* One thread alone waits for no other, and without samples of waits nothing can be said. */
static bool has_subject(const struct summary *summary)
{
    return summary->wall->waits->len > 0 && summary->wall->threads->len > 1;
}

static void print_bottleneck(const struct report *report, struct page *page)
{
    const struct summary *summary = report->summary;
    if (!has_subject(summary))
        return;
    page_gap(page);
    print_verdict(summary->bottleneck, page);
    print_coverage(summary->bottleneck, page);
    if (summary->scope.filter.threads || summary->scope.is_cut)
        page_print(page, "  ", "Threads that the filters leave out are not considered.");
    print_waits(report, page);
}

static void put_stack(struct json *json, const struct stack *stack)
{
    g_autoptr(GString) folded = g_string_new(NULL);
    if (stack)
        folded_append(folded, stack);
    json_put_string(json, "stack", stack ? folded->str : NULL);
}

static void keys_of_occupation(struct json *json, const struct occupation *occupation)
{
    json_put_string(json, "kind", occupation->total_ns > 0 ? DOINGS[occupation->doing].name : NULL);
    json_put_uint(json, "total_ns", occupation->total_ns);
    json_put_string(json, "function",
                    occupation->stack ? occupation->stack->frame->function->name : NULL);
    put_stack(json, occupation->stack);
}

static void write_knot(struct json *json, const struct knot *knot)
{
    json_begin_object(json);
    json_put_string(json, "name", knot->party->label);
    json_put_array(json, "threads");
    for (guint i = 0; i < knot->party->threads->len; i++) {
        const struct thread *thread = knot->party->threads->pdata[i];
        json_begin_object(json);
        keys_of_thread(json, thread->process, thread);
        json_end_object(json);
    }
    json_end_array(json);
    json_put_uint(json, "awaited_ns", knot->awaited_ns);
    json_put_uint(json, "delaying_ns", knot->delaying_ns);
    json_put_array(json, "doing");
    for (int i = 0; i < DOING_COUNT && knot->occupations[i].total_ns > 0; i++) {
        json_begin_object(json);
        keys_of_occupation(json, &knot->occupations[i]);
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
}

static void write_wait(struct json *json, const struct party_wait *wait)
{
    json_begin_object(json);
    json_put_string(json, "waiter", wait->waiter->label);
    json_put_string(json, "waits_for", wait->waker ? wait->waker->label : wait->peer);
    json_put_string(json, "kind", link_kind_name(wait->kind));
    json_put_uint(json, "total_ns", wait->total_ns);
    json_put_bool(json, "idle", wait->is_idle);
    put_stack(json, wait->stack);
    json_end_object(json);
}

static void write_bottleneck(const struct report *report, struct json *json)
{
    static const char *const VERDICTS[] = {[BOTTLENECK_FOUND] = "found",
                                           [BOTTLENECK_LOCK] = "lock",
                                           [BOTTLENECK_NONE] = "none",
                                           [BOTTLENECK_IDLE] = "idle",
                                           [BOTTLENECK_UNKNOWN] = "unknown"};
    const struct bottleneck *bottleneck = report->summary->bottleneck;
    if (!has_subject(report->summary)) {
        json_put_null(json, "bottleneck");
        return;
    }
    json_put_object(json, "bottleneck");
    json_put_string(json, "verdict", VERDICTS[bottleneck->verdict]);
    json_put_uint(json, "elapsed_ns", bottleneck->elapsed_ns);
    json_put_uint(json, "waiting_ns", bottleneck->waiting_ns);
    json_put_uint(json, "linked_ns", bottleneck->linked_ns);
    json_put_object(json, "unlinked");
    keys_of_occupation(json, &bottleneck->unlinked);
    json_end_object(json);
    json_put_string(json, "busiest", bottleneck->busiest);
    json_put_bool(json, "cut_short", bottleneck->is_cut_short);
    json_put_array(json, "groups");
    for (guint i = 0; bottleneck->verdict == BOTTLENECK_FOUND && i < bottleneck->knots->len; i++)
        write_knot(json, &g_array_index(bottleneck->knots, struct knot, i));
    json_end_array(json);
    json_put_array(json, "waits");
    for (size_t i = 0; i < MIN(bottleneck->waits->len, report->limit); i++)
        write_wait(json, bottleneck->waits->pdata[i]);
    json_end_array(json);
    json_end_object(json);
}

const struct report_section REPORT_BOTTLENECK = {SUMMARY_CPU | SUMMARY_WALL | SUMMARY_LOCKS_AND_IO |
                                                     SUMMARY_BOTTLENECK,
                                                 print_bottleneck, write_bottleneck};

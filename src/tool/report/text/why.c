#include "tool/report/text/why.h"

#include "tool/analysis/why/words.h"

#include <inttypes.h>

enum {
    SHOWN_CHILDREN = 5,
    SHOWN_INSTANCES = 3
};

static const struct column CHILD_COLUMNS[] = {
    {"In slow", COLUMN_NUMBER}, {"Calls", COLUMN_NUMBER}, {"In typical", COLUMN_NUMBER},
    {"Calls", COLUMN_NUMBER},   {"Zone", COLUMN_TEXT},    {0},
};

static const struct column INSTANCE_COLUMNS[] = {
    {"Took", COLUMN_NUMBER}, {"Began at", COLUMN_NUMBER}, {"Context", COLUMN_NUMBER},
    {"Thread", COLUMN_TEXT}, {"", COLUMN_TEXT},           {0},
};

static void print_and_free(struct page *page, const char *lead, char *text)
{
    if (text)
        page_print(page, lead, "%s", text);
    g_free(text);
}

static void print_cause(const struct why_finding *finding, guint index, struct page *page)
{
    const struct why_cause *cause = &g_array_index(finding->causes, struct why_cause, index);
    g_autofree char *number = g_strdup_printf("%u. ", index + 1);
    page_gap(page);
    print_and_free(page, number, why_words_cause(finding, cause));
    g_autoptr(GArray) details = why_words_details(finding, cause);
    for (guint i = 0; i < details->len; i++) {
        const struct why_detail *detail = &g_array_index(details, struct why_detail, i);
        g_autofree char *lead = g_strdup_printf("   %-10s", detail->label);
        page_print(page, lead, "%s", detail->text);
    }
}

static void print_children(const GArray *children, struct page *page)
{
    page_gap(page);
    page_print(page, "", "Zones inside that took longer");
    struct table *table = table_new(CHILD_COLUMNS);
    for (guint i = 0; i < MIN(children->len, SHOWN_CHILDREN); i++) {
        const struct why_child *child = &g_array_index(children, struct why_child, i);
        g_autofree char *slow_calls = g_strdup_printf("%.1f", child->slow_calls);
        g_autofree char *typical_calls = g_strdup_printf("%.1f", child->typical_calls);
        TABLE_ADD(table, text_duration((int64_t)child->slow_ns).text, slow_calls,
                  text_duration((int64_t)child->typical_ns).text, typical_calls, child->site->name);
    }
    table_finish(table, page);
}

static void print_correlations(const GArray *correlations, struct page *page)
{
    page_gap(page);
    page_print(page, "", "What goes with being slow");
    for (guint i = 0; i < correlations->len; i++)
        print_and_free(
            page, "  ",
            why_words_correlation(&g_array_index(correlations, struct why_correlation, i)));
}

static void print_slowest(const GArray *instances, struct page *page)
{
    page_gap(page);
    page_print(page, "", "The slowest");
    struct table *table = table_new(INSTANCE_COLUMNS);
    for (guint i = 0; i < MIN(instances->len, SHOWN_INSTANCES); i++) {
        const struct why_instance *instance = &g_array_index(instances, struct why_instance, i);
        g_autofree char *start = g_strdup_printf("%.6f s", (double)instance->start_ns / 1e9);
        g_autofree char *context = g_strdup_printf("%" PRIu64, instance->context);
        TABLE_ADD(table, text_duration(instance->duration_ns).text, start,
                  instance->context ? context : "", instance->thread->name,
                  instance->is_open ? "had not ended" : "");
    }
    table_finish(table, page);
}

static void print_finding(const struct why_finding *finding, struct page *page)
{
    page_gap(page);
    print_and_free(page, "", why_words_population(finding));
    print_and_free(page, "", why_words_comparison(finding));
    for (guint i = 0; i < finding->causes->len; i++)
        print_cause(finding, i, page);
    if (finding->causes->len > 0)
        page_gap(page);
    print_and_free(page, "", why_words_rest(finding));
    if (finding->children->len > 0)
        print_children(finding->children, page);
    if (finding->correlations->len > 0)
        print_correlations(finding->correlations, page);
    if (finding->slow.instances->len > 0)
        print_slowest(finding->slow.instances, page);
    if (finding->caveats->len > 0)
        page_gap(page);
    for (guint i = 0; i < finding->caveats->len; i++)
        page_print(page, "Note: ", "%s", g_array_index(finding->caveats, struct caveat, i).text);
}

void why_print(const struct why *why, struct page *page)
{
    for (guint i = 0; i < why->findings->len; i++)
        print_finding(why->findings->pdata[i], page);
}

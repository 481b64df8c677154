/* The hottest source lines. */
#include "tool/report/text/section.h"

static const struct column COLUMNS[] = {
    {"Self", COLUMN_NUMBER},
    {"Time", COLUMN_NUMBER},
    {"Line", COLUMN_TEXT},
    {"Function", COLUMN_TEXT},
    {0},
};

static char *cell_place(const struct line_weight *line)
{
    if (!line->file)
        return g_strdup("(no line)");
    g_autofree char *name = g_path_get_basename(line->file);
    return g_strdup_printf("%s:%u", name, line->line);
}

static void print_lines(const struct report *report, struct page *page)
{
    g_autoptr(GArray) lines = profile_rank_lines(report->summary->cpu);
    size_t shown = section_begin(report, page, "Lines by self time", lines->len);
    struct table *table = table_new(COLUMNS);
    bool lacks_lines = false;
    for (size_t i = 0; i < shown; i++) {
        const struct line_weight *line = &g_array_index(lines, struct line_weight, i);
        g_autofree char *place = cell_place(line);
        TABLE_ADD(table, cell_cpu_share(report, line->self).text, text_duration(line->self).text,
                  place, line->function->name);
        lacks_lines |= !line->file;
    }
    section_end(report, page, table, lines->len);
    if (lacks_lines)
        page_print(page, "  ", "Code has lines if it was built with -g, or has its debug symbols.");
}

static void write_lines(const struct report *report, struct json *json)
{
    g_autoptr(GArray) lines = profile_rank_lines(report->summary->cpu);
    json_put_array(json, "lines");
    for (size_t i = 0; i < MIN(lines->len, report->limit); i++) {
        const struct line_weight *line = &g_array_index(lines, struct line_weight, i);
        json_begin_object(json);
        keys_of_function(json, line->function);
        json_put_string(json, "file", line->file);
        json_put_uint_or_null(json, "line", line->file != NULL, line->line);
        json_put_uint(json, "self_ns", line->self);
        json_end_object(json);
    }
    json_end_array(json);
}

const struct report_section REPORT_LINES = {SUMMARY_CPU, print_lines, write_lines};

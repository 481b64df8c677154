/* The section that shows a function's source with the CPU time of each line. */
#include "tool/analysis/listing.h"
#include "tool/report/text/attribution.h"
#include "tool/report/text/section.h"
#include "tool/util/short_names.h"

#include <string.h>

enum {
    TAB_COLUMNS = 8,
    FIGURE_COLUMNS = 44, /* about what the columns before the source take */
    SHOWN_CALLEES = 3,
    CALLEE_MIN_PERCENT = 2 /* of the function */
};

static const struct column COLUMNS[] = {
    {"Total", COLUMN_NUMBER},
    {"Time", COLUMN_NUMBER},
    {"Self", COLUMN_NUMBER},
    {"Inlined", COLUMN_NUMBER},
    {"Line", COLUMN_NUMBER},
    {"Source", COLUMN_TEXT},
    {0},
};

static const struct {
    const char *verdict;
    const char *evidence;
} MATCHES[] = {
    [SOURCE_UNKNOWN] = {"unknown", NULL},
    [SOURCE_SAME] = {"same", "compiler_checksum"},
    [SOURCE_DIFFERS] = {"differs", "compiler_checksum"},
    [SOURCE_UNCHANGED] = {"unchanged", "recorded_checksum"},
    [SOURCE_CHANGED] = {"differs", "recorded_checksum"},
    [SOURCE_NEWER] = {"may_differ", "modified_time"},
    [SOURCE_EDITED] = {"may_differ", "modified_time"},
    [SOURCE_UNEDITED] = {"unchanged", "modified_time"},
    [SOURCE_TOO_SHORT] = {"differs", "line_count"},
    [SOURCE_NAMELESS] = {"may_differ", "function_name"},
};

/* Text. */

/* Safe to show, with spaces for tabs. */
static char *expand_tabs(const char *line)
{
    GString *text = g_string_new(NULL);
    g_auto(GStrv) pieces = g_strsplit(line, "\t", -1);
    for (char **piece = pieces; *piece; piece++) {
        text_append_safe(text, *piece, TEXT_ONE_LINE);
        if (piece[1])
            g_string_append_printf(text, "%*s",
                                   (int)(TAB_COLUMNS - text_width(text->str) % TAB_COLUMNS), "");
    }
    return g_strchomp(g_string_free(text, false));
}

struct sheet {
    const struct report *report;
    const struct page *page;
    const struct function_time *function;
    struct table *table;
};

static struct number_text cell_share(const struct sheet *sheet, uint64_t time_ns)
{
    return time_ns > 0 ? cell_cpu_share(sheet->report, time_ns) : (struct number_text){""};
}

static void add_callees(const struct sheet *sheet, const struct line_time *line, int indent)
{
    size_t room = MAX(sheet->page->columns, 2 * FIGURE_COLUMNS) - FIGURE_COLUMNS;
    for (guint i = 0; i < MIN(line->callees->len, SHOWN_CALLEES); i++) {
        const struct callee_time *callee = &g_array_index(line->callees, struct callee_time, i);
        if (callee->total_ns < sheet->function->time.total_ns / 100 * CALLEE_MIN_PERCENT)
            break;
        g_autofree char *text =
            g_strdup_printf("%*s└ %s in %s%s", indent, "", cell_share(sheet, callee->total_ns).text,
                            callee->is_inlined ? "inlined " : "", callee->function->name);
        g_autofree char *shorter = text_width(text) > room ? names_shorten(text, room) : NULL;
        TABLE_ADD(sheet->table, "", "", "", "", "", shorter ?: text);
    }
}

static void add_line(const struct sheet *sheet, const struct line_time *line, const char *number,
                     const char *text)
{
    if (!line) {
        TABLE_ADD(sheet->table, "", "", "", "", number, text);
        return;
    }
    TABLE_ADD(sheet->table, cell_share(sheet, line->time.total_ns).text,
              text_duration((int64_t)line->time.total_ns).text,
              cell_share(sheet, line->time.self_ns).text,
              cell_share(sheet, line->time.inlined_ns).text, number, text);
    add_callees(sheet, line, (int)MIN(strspn(text, " "), TAB_COLUMNS));
}

static void add_listing(const struct sheet *sheet, const struct listing *listing)
{
    g_autoptr(GPtrArray) texts = g_ptr_array_new_with_free_func(g_free);
    const struct listed_line *lines = (const struct listed_line *)listing->lines->data;
    size_t margin = SIZE_MAX;
    for (guint i = 0; i < listing->lines->len; i++) {
        char *text = expand_tabs(lines[i].text ?: "");
        margin = *text ? MIN(margin, strspn(text, " ")) : margin;
        g_ptr_array_add(texts, text);
    }
    for (guint i = 0; i < listing->lines->len; i++) {
        if (listing->path && i > 0 && lines[i].number > lines[i - 1].number + 1)
            add_line(sheet, NULL, "…", "");
        const char *text = texts->pdata[i];
        g_autofree char *number = g_strdup_printf("%u", lines[i].number);
        add_line(sheet, lines[i].time, number, *text ? text + margin : text);
    }
}

static void print_origin(struct page *page, const char *path, const struct listing *listing)
{
    if (!listing->path) {
        page_print(page, "  ",
                   "No source for %s: %s. Times are by line number; --source-dir DIR says where "
                   "the source is.",
                   path, listing->obstacle);
        return;
    }
    if (g_str_equal(listing->path, path))
        page_print(page, "  ", "%s", path);
    else
        page_print(page, "  ", "%s, for %s", listing->path, path);
    if (listing_caveat(listing))
        page_print(page, "  ", "%s", listing_caveat(listing));
}

static void print_function(const struct report *report, struct page *page,
                           const struct function_time *function)
{
    uint64_t total_ns = function->time.total_ns;
    page_gap(page);
    g_autofree char *title = g_strdup_printf(
        "Source of %s: %s with what it calls, %s of %s", function->function->name,
        text_duration((int64_t)total_ns).text, cell_cpu_share(report, total_ns).text,
        recording_has_focus(report->summary->recording) ? "the CPU time in focus" : "all CPU time");
    page_print_code(page, "", title);
    for (guint i = 0; i < MAX(function->files->len, 1); i++) {
        struct sheet sheet = {report, page, function, table_new(COLUMNS)};
        if (i < function->files->len) {
            const struct file_time *file = &g_array_index(function->files, struct file_time, i);
            struct listing listing = listing_make(&report->source_search, function, file);
            print_origin(page, file->path, &listing);
            add_listing(&sheet, &listing);
            listing_clear(&listing);
        }
        if (i == 0 && function->unplaced.time.total_ns > 0)
            add_line(&sheet, &function->unplaced, "", "(no line)");
        table_finish(sheet.table, page);
    }
    if (function->files->len == 0)
        page_print(page, "  ", "%s", missing_lines_advice(report->summary->recording));
}

static void print_source(const struct report *report, struct page *page)
{
    const GArray *functions = report->source;
    for (size_t i = 0; i < MIN(functions->len, report->limit); i++)
        print_function(report, page, &g_array_index(functions, struct function_time, i));
    if (functions->len > report->limit) {
        page_gap(page);
        page_print(page, "", "… and %s more of that name (--limit)",
                   text_count(functions->len - report->limit).text);
    }
}

/* JSON. */

static void keys_of_time(struct json *json, const struct code_time *time)
{
    json_put_uint(json, "self_ns", time->self_ns);
    json_put_uint(json, "inlined_ns", time->inlined_ns);
    json_put_uint(json, "total_ns", time->total_ns);
}

static void keys_of_line(struct json *json, const struct line_time *line)
{
    keys_of_time(json, line ? &line->time : &(struct code_time){0});
    json_put_array(json, "callees");
    for (guint i = 0; line && i < line->callees->len; i++) {
        const struct callee_time *callee = &g_array_index(line->callees, struct callee_time, i);
        json_begin_object(json);
        keys_of_function(json, callee->function);
        json_put_bool(json, "inlined", callee->is_inlined);
        json_put_uint(json, "total_ns", callee->total_ns);
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_file(struct json *json, const char *path, const struct listing *listing)
{
    json_begin_object(json);
    json_put_string(json, "file", path);
    json_put_string(json, "found", listing->path);
    json_put_string(json, "match", listing->path ? MATCHES[listing->match].verdict : NULL);
    json_put_string(json, "evidence", MATCHES[listing->match].evidence);
    json_put_array(json, "lines");
    for (guint i = 0; i < listing->lines->len; i++) {
        const struct listed_line *line = &g_array_index(listing->lines, struct listed_line, i);
        json_begin_object(json);
        json_put_uint(json, "line", line->number);
        json_put_string(json, "text", line->text);
        keys_of_line(json, line->time);
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
}

static void write_function(const struct report *report, struct json *json,
                           const struct function_time *function)
{
    json_begin_object(json);
    keys_of_function(json, function->function);
    keys_of_time(json, &function->time);
    json_put_array(json, "files");
    for (guint i = 0; i < function->files->len; i++) {
        const struct file_time *file = &g_array_index(function->files, struct file_time, i);
        struct listing listing = listing_make(&report->source_search, function, file);
        write_file(json, file->path, &listing);
        listing_clear(&listing);
    }
    json_end_array(json);
    json_put_object(json, "no_line");
    keys_of_line(json, &function->unplaced);
    json_end_object(json);
    json_end_object(json);
}

static void write_source(const struct report *report, struct json *json)
{
    json_put_array(json, "source");
    for (size_t i = 0; i < MIN(report->source->len, report->limit); i++)
        write_function(report, json, &g_array_index(report->source, struct function_time, i));
    json_end_array(json);
}

const struct report_section REPORT_SOURCE = {SUMMARY_CPU, print_source, write_source};

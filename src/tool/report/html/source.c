#include "tool/report/html/source.h"

#include "tool/analysis/function_search.h"
#include "tool/analysis/listing.h"
#include "tool/analysis/rankings.h"

#include <string.h>

enum {
    SOURCE_MAX_BYTES = 999000, /* in the page, which leaves room for what is around them */
    MAX_FUNCTIONS = 40,        /* by each order */
    HOT_PARTS = 1000,          /* a hot function has at least one such part of the CPU time */
    SHOWN_CALLEES = 3,
};

static void add_hottest(GPtrArray *functions, const struct call_tree *tree,
                        enum function_order order)
{
    g_autoptr(GArray) rows = functions_rank_own(tree, order, false);
    for (guint i = 0, taken = 0; i < rows->len && taken < MAX_FUNCTIONS; i++) {
        const struct own_weight *row = &g_array_index(rows, struct own_weight, i);
        if (!row->function->file || row->total < tree->nodes[0].total / HOT_PARTS)
            continue;
        taken++;
        if (!g_ptr_array_find(functions, row->function, NULL))
            g_ptr_array_add(functions, (void *)row->function);
    }
}

static GPtrArray *functions_choose(const struct call_tree *tree, const char *typed, GError **error)
{
    if (typed)
        return functions_find_family(tree, typed, error);
    GPtrArray *functions = g_ptr_array_new();
    add_hottest(functions, tree, FUNCTIONS_BY_SELF);
    add_hottest(functions, tree, FUNCTIONS_BY_TOTAL);
    return functions;
}

struct sheet {
    struct html_page *page;
    const struct function_time *function;
    struct listing *listings; /* one for each of its files */
};

static uint32_t number_of(const struct sheet *sheet, const struct function *function)
{
    return page_names_number(sheet->page->names,
                             flames_name_of_function(sheet->page->flames, function));
}

static void write_time(const struct sheet *sheet, struct json *json, const struct line_time *line)
{
    json_put_uint(json, "total_ns", line->time.total_ns);
    json_put_uint(json, "self_ns", line->time.self_ns);
    json_put_uint(json, "inlined_ns", line->time.inlined_ns);
    json_put_array(json, "callees");
    for (guint i = 0; i < MIN(line->callees->len, SHOWN_CALLEES); i++) {
        const struct callee_time *callee = &g_array_index(line->callees, struct callee_time, i);
        json_begin_array(json);
        json_uint(json, number_of(sheet, callee->function));
        json_uint(json, callee->total_ns);
        json_bool(json, callee->is_inlined);
        json_end_array(json);
    }
    json_end_array(json);
}

static void write_file(const struct sheet *sheet, struct json *json, guint index)
{
    const struct listing *listing = &sheet->listings[index];
    json_begin_object(json);
    json_put_string(json, "file",
                    g_array_index(sheet->function->files, struct file_time, index).path);
    json_put_string(json, "obstacle", listing->obstacle);
    json_put_string(json, "caveat", listing_caveat(listing));
    json_put_array(json, "lines");
    for (guint i = 0; i < listing->lines->len; i++) {
        const struct listed_line *line = &g_array_index(listing->lines, struct listed_line, i);
        json_begin_object(json);
        json_put_uint(json, "line", line->number);
        json_put_string(json, "text", line->text);
        if (line->time)
            write_time(sheet, json, line->time);
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
}

static void write_sheet(const struct sheet *sheet, struct json *json)
{
    json_begin_object(json);
    json_put_uint(json, "function", number_of(sheet, sheet->function->function));
    json_put_uint(json, "total_ns", sheet->function->time.total_ns);
    json_put_array(json, "files");
    for (guint i = 0; i < sheet->function->files->len; i++)
        write_file(sheet, json, i);
    json_end_array(json);
    json_put_object(json, "no_line");
    write_time(sheet, json, &sheet->function->unplaced);
    json_end_object(json);
    json_end_object(json);
}

/* What it takes in the page, where each < is an escape, with its comma. */
static size_t sheet_bytes(const struct sheet *sheet)
{
    g_autofree char *text = NULL;
    size_t bytes = 0;
    FILE *stream = open_memstream(&text, &bytes);
    struct json *json = json_new(stream, JSON_COMPACT);
    write_sheet(sheet, json);
    json_finish(json);
    fclose(stream);
    for (const char *at = text; (at = strchr(at, '<')); at++)
        bytes += strlen("\\u003c") - 1;
    return bytes + 1;
}

/* Returns false if there is no room for it. */
static bool put_function(struct html_page *page, const struct source_search *search,
                         const struct function_time *function, size_t *room_bytes)
{
    g_autofree struct listing *listings = g_new(struct listing, function->files->len);
    for (guint i = 0; i < function->files->len; i++)
        listings[i] =
            listing_make(search, function, &g_array_index(function->files, struct file_time, i));
    struct sheet sheet = {page, function, listings};
    size_t bytes = sheet_bytes(&sheet);
    bool fits = bytes <= *room_bytes;
    if (fits) {
        write_sheet(&sheet, page->json);
        *room_bytes -= bytes;
    }
    for (guint i = 0; i < function->files->len; i++)
        listing_clear(&listings[i]);
    return fits;
}

bool html_put_source(struct html_page *page, struct recording *recording,
                     const struct summary *summary, const struct source_request *request,
                     GError **error)
{
    if (!request) {
        json_put_null(page->json, "source");
        return true;
    }
    g_autoptr(GPtrArray) functions = functions_choose(summary->cpu_tree, request->function, error);
    struct profile_source samples = {recording, &summary->scope.filter, summary->cpu};
    g_autoptr(GArray) times = functions ? line_times_read(&samples, functions, error) : NULL;
    if (!times)
        return false;
    struct source_search search = {recording, request->directories};
    size_t room_bytes = SOURCE_MAX_BYTES;
    size_t left_out = 0;
    json_put_object(page->json, "source");
    json_put_array(page->json, "functions");
    for (guint i = 0; i < times->len; i++)
        left_out += !put_function(page, &search, &g_array_index(times, struct function_time, i),
                                  &room_bytes);
    json_end_array(page->json);
    json_put_uint(page->json, "left_out", left_out);
    json_end_object(page->json);
    return true;
}

#include "tool/query/results.h"

#include "tool/util/json.h"
#include "tool/util/page.h"
#include "tool/util/progress.h"
#include "tool/util/text.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

/* A table needs its rows before it can size its columns, so a long one is printed in parts. */
enum {
    TABLE_PART_ROWS = 1000,
    TABLE_PART_BYTES = 16 << 20
};

struct results {
    struct query *query;
    sqlite3_stmt *row;
    FILE *stream;
    int column_count;
    char **names;
    bool *is_unsigned;
    GString *text;
    bool has_row;
    GError *error;
};

static void results_step(struct results *results)
{
    results->has_row = !ferror(results->stream) && query_step(results->query, &results->error);
}

/* A join can repeat a name, and a JSON object would then lose a value. */
static void columns_describe(struct results *results)
{
    g_autoptr(GHashTable) taken = g_hash_table_new(g_str_hash, g_str_equal);
    results->column_count = sqlite3_column_count(results->row);
    results->names = g_new0(char *, results->column_count + 1);
    results->is_unsigned = g_new(bool, results->column_count);
    for (int i = 0; i < results->column_count; i++) {
        g_autofree char *name = g_utf8_make_valid(sqlite3_column_name(results->row, i), -1);
        g_string_assign(results->text, name);
        for (int repeat = 1; g_hash_table_contains(taken, results->text->str); repeat++)
            g_string_printf(results->text, "%s:%d", name, repeat);
        results->names[i] = g_strdup(results->text->str);
        g_hash_table_add(taken, results->names[i]);
        results->is_unsigned[i] =
            g_str_has_prefix(sqlite3_column_decltype(results->row, i) ?: "", "UNSIGNED");
    }
}

static bool is_number(int type)
{
    return type == SQLITE_INTEGER || type == SQLITE_FLOAT;
}

/* Valid UTF-8, until the next call. A blob is hexadecimal, and NULL is empty. */
static const char *value_text(struct results *results, int column, int type)
{
    g_string_truncate(results->text, 0);
    if (type == SQLITE_INTEGER && results->is_unsigned[column]) {
        g_string_printf(results->text, "%" PRIu64,
                        (uint64_t)sqlite3_column_int64(results->row, column));
        return results->text->str;
    }
    const char *bytes = (const char *)sqlite3_column_text(results->row, column) ?: "";
    int size = sqlite3_column_bytes(results->row, column);
    if (type == SQLITE_BLOB) {
        for (int i = 0; i < size; i++)
            g_string_append_printf(results->text, "%02x", (uint8_t)bytes[i]);
        return results->text->str;
    }
    if (g_utf8_validate(bytes, size, NULL))
        return bytes;
    g_autofree char *valid = g_utf8_make_valid(bytes, size);
    return g_string_assign(results->text, valid)->str;
}

static void json_put_column(struct results *results, struct json *json, int column)
{
    int type = sqlite3_column_type(results->row, column);
    json_key(json, results->names[column]);
    if (type == SQLITE_INTEGER && results->is_unsigned[column])
        json_uint(json, (uint64_t)sqlite3_column_int64(results->row, column));
    else if (type == SQLITE_INTEGER)
        json_int(json, sqlite3_column_int64(results->row, column));
    else if (type == SQLITE_FLOAT)
        json_double(json, sqlite3_column_double(results->row, column));
    else
        json_string(json, type == SQLITE_NULL ? NULL : value_text(results, column, type));
}

/* After a failure the array stays open, so that no reader takes it for the whole answer. */
static void print_json(struct results *results)
{
    struct json *json = json_new(results->stream, JSON_INDENTED);
    json_begin_array(json);
    for (; results->has_row; results_step(results)) {
        json_begin_object(json);
        for (int i = 0; i < results->column_count; i++)
            json_put_column(results, json, i);
        json_end_object(json);
    }
    if (!results->error)
        json_end_array(json);
    json_finish(json);
}

/* Some spreadsheets trim a cell first, and some take the full-width signs too. */
static bool starts_like_formula(const char *text)
{
    gunichar first = g_utf8_get_char(text + strspn(text, " \n"));
    return first != 0 && g_utf8_strchr("=+-@\t\r＝＋－＠", -1, first);
}

/* A spreadsheet runs a cell that starts like a formula, quoted or not, unless ' comes first. A file
 * or a pipe can end on a terminal too, so only newlines and tabs depend on the stream. */
static void csv_put_text(const char *text, FILE *stream, bool is_terminal)
{
    g_autoptr(GString) safe = g_string_new(NULL);
    text_append_safe(safe, text, is_terminal ? TEXT_ONE_LINE : TEXT_KEEP_LAYOUT);
    fputs_unlocked(starts_like_formula(text) ? "\"'" : "\"", stream);
    for (const char *at = safe->str; *at; at++) {
        if (*at == '"')
            fputc_unlocked('"', stream);
        fputc_unlocked(*at, stream);
    }
    fputc_unlocked('"', stream);
}

static void print_csv(struct results *results)
{
    FILE *stream = results->stream;
    bool is_terminal = isatty(fileno(stream));
    int last = results->column_count - 1;
    for (int i = 0; i <= last; i++) {
        const char *name = results->names[i];
        if (*name && !name[strspn(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_")])
            fputs_unlocked(name, stream);
        else
            csv_put_text(name, stream, is_terminal);
        fputc_unlocked(i < last ? ',' : '\n', stream);
    }
    for (; results->has_row; results_step(results)) {
        for (int i = 0; i <= last; i++) {
            int type = sqlite3_column_type(results->row, i);
            if (is_number(type))
                fputs_unlocked(value_text(results, i, type), stream);
            else if (type != SQLITE_NULL || last == 0) /* readers skip an empty line */
                csv_put_text(value_text(results, i, type), stream, is_terminal);
            fputc_unlocked(i < last ? ',' : '\n', stream);
        }
    }
}

/* Returns the bytes that it added. */
static size_t table_add_row(struct results *results, struct table *table, struct column *columns)
{
    g_auto(GStrv) cells = g_new0(char *, results->column_count + 1);
    size_t bytes = 0;
    for (int i = 0; i < results->column_count; i++) {
        int type = sqlite3_column_type(results->row, i);
        const char *text = type == SQLITE_NULL ? "NULL" : value_text(results, i, type);
        if (type != SQLITE_NULL && !is_number(type))
            columns[i].kind = COLUMN_TEXT;
        cells[i] = g_strdup(*text ? text : " "); /* or the column could be left out */
        bytes += strlen(text);
    }
    table_add(table, (const char *const *)cells);
    return bytes;
}

static void print_table(struct results *results)
{
    struct page page = page_open(results->stream);
    g_autofree struct column *columns = g_new0(struct column, results->column_count + 1);
    for (int i = 0; i < results->column_count; i++)
        columns[i] = (struct column){results->names[i], COLUMN_NUMBER};
    if (!results->has_row)
        page_print(&page, "", "No rows.");

    while (results->has_row) {
        struct table *table = table_new(columns);
        for (size_t rows = 0, bytes = 0;
             results->has_row && rows < TABLE_PART_ROWS && bytes < TABLE_PART_BYTES; rows++) {
            bytes += table_add_row(results, table, columns);
            results_step(results);
        }
        page_gap(&page);
        table_finish(table, &page);
    }
}

bool results_print(struct query *query, enum results_format format, FILE *stream, GError **error)
{
    static void (*const PRINTERS[])(struct results *) = {
        [RESULTS_TABLE] = print_table, [RESULTS_CSV] = print_csv, [RESULTS_JSON] = print_json};
    g_autoptr(GString) text = g_string_new(NULL);
    struct results results = {
        .query = query, .row = query_statement(query), .stream = stream, .text = text};
    columns_describe(&results);
    results_step(&results);
    progress_silence();
    if (!results.error)
        PRINTERS[format](&results);
    g_strfreev(results.names);
    g_free(results.is_unsigned);
    if (results.error)
        g_propagate_error(error, results.error);
    return !results.error;
}

/* Lays out paragraphs and tables. */
#include "tool/util/page.h"

#include "tool/util/short_names.h"
#include "tool/util/text.h"

#include <string.h>
#include <sys/ioctl.h>

enum {
    PARAGRAPH_MAX_COLUMNS = 100,
    WHOLE_NAMES_COLUMNS = 500, /* wider than a screen, so whole names are wanted */
    GUTTER_COLUMNS = 2,        /* before each column of a table */
    TEXT_MIN_COLUMNS = 8       /* rather than cut text shorter, a table overflows */
};

struct table {
    const struct column *columns;
    size_t column_count;
    size_t *widths;     /* 0 for a column that has nothing to show */
    GPtrArray *cells;   /* row after row, the titles first */
    GPtrArray *remarks; /* by row, until they join their cells; may end early, and holds NULLs */
};

struct page page_open(FILE *stream)
{
    struct page page = {.stream = stream, .columns = SIZE_MAX};
    struct winsize size;
    guint64 asked;
    if (g_ascii_string_to_unsigned(g_getenv("COLUMNS") ?: "", 10, 1, G_MAXUINT16, &asked, NULL))
        page.columns = asked;
    else if (ioctl(fileno(stream), TIOCGWINSZ, &size) == 0 && size.ws_col > 0)
        page.columns = size.ws_col;
    return page;
}

void page_gap(struct page *page)
{
    if (page->has_text)
        fputc('\n', page->stream);
}

/* In one write, because standard error has no buffer. */
static void page_write(struct page *page, GString *text)
{
    fprintf(page->stream, "%s\n", g_strchomp(text->str));
    page->has_text = true;
}

static void page_wrap(struct page *page, const char *lead, const char *text)
{
    g_autofree char *safe = text_safe(text);
    g_auto(GStrv) words = g_strsplit(safe, " ", -1);

    g_autoptr(GString) lines = g_string_new(lead);
    size_t indent = text_width(lead);
    size_t column = indent;
    for (char **word = words; *word; word++) {
        size_t width = text_width(*word);
        if (column > indent && column + width > MIN(page->columns, PARAGRAPH_MAX_COLUMNS)) {
            g_string_truncate(lines, lines->len - 1);
            g_string_append_printf(lines, "\n%*s", (int)indent, "");
            column = indent;
        }
        g_string_append_printf(lines, "%s ", *word);
        column += width + 1;
    }
    page_write(page, lines);
}

void page_print(struct page *page, const char *lead, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    page_print_taken(page, lead, g_strdup_vprintf(format, arguments));
    va_end(arguments);
}

void page_print_taken(struct page *page, const char *lead, char *text)
{
    if (text)
        page_wrap(page, lead, text);
    g_free(text);
}

void page_print_code(struct page *page, const char *lead, const char *text)
{
    bool is_narrow = page->columns < WHOLE_NAMES_COLUMNS;
    g_autofree char *shorter = is_narrow ? names_shorten(text, SIZE_MAX) : NULL;
    page_wrap(page, lead, shorter ?: text);
}

struct table *table_new(const struct column *columns)
{
    struct table *table = g_new0(struct table, 1);
    table->columns = columns;
    table->cells = g_ptr_array_new_with_free_func(g_free);
    table->remarks = g_ptr_array_new_with_free_func(g_free);
    for (; columns[table->column_count].title; table->column_count++)
        g_ptr_array_add(table->cells, g_strdup(columns[table->column_count].title));
    table->widths = g_new0(size_t, table->column_count);
    return table;
}

void table_add(struct table *table, const char *const *cells)
{
    for (size_t i = 0; i < table->column_count; i++) {
        g_ptr_array_add(table->cells, g_strdup(cells[i]));
        size_t width = text_width(cells[i]);
        if (width > 0)
            table->widths[i] = MAX(table->widths[i], MAX(width, strlen(table->columns[i].title)));
    }
}

void table_add_remarked(struct table *table, const char *remark, const char *const *cells)
{
    g_ptr_array_set_size(table->remarks, (int)(table->cells->len / table->column_count));
    g_ptr_array_add(table->remarks, g_strdup(remark));
    table_add(table, cells);
}

/* Moves each remark into its row's last cell, if that then takes no more than `columns`. */
static void table_join_remarks(struct table *table, const struct page *page, size_t columns)
{
    size_t last = table->column_count - 1;
    for (guint row = 0; row < table->remarks->len; row++) {
        char **remark = (char **)&table->remarks->pdata[row];
        char **cell = (char **)&table->cells->pdata[row * table->column_count + last];
        if (!*remark)
            continue;
        g_autofree char *whole = g_strconcat(*cell, ", ", *remark, NULL);
        g_autofree char *joined =
            page->columns < WHOLE_NAMES_COLUMNS ? names_shorten(whole, SIZE_MAX) : g_strdup(whole);
        if (text_width(joined) > columns)
            continue;
        table->widths[last] = MAX(table->widths[last], text_width(joined));
        g_free(*cell);
        *cell = g_steal_pointer(&joined);
        g_clear_pointer(remark, g_free);
    }
}

static size_t table_width(const struct table *table, size_t column_count)
{
    size_t used = 0;
    for (size_t i = 0; i < column_count; i++)
        used += table->widths[i] > 0 ? GUTTER_COLUMNS + table->widths[i] : 0;
    return used;
}

/* Where the last column starts. */
static size_t table_indent(const struct table *table)
{
    return table_width(table, table->column_count - 1) + GUTTER_COLUMNS;
}

/* The last column names the row, so it gives way only when it is twice as wide as any other. */
static size_t *table_find_widest_text(struct table *table)
{
    size_t *widest = NULL;
    size_t most = 0;
    for (size_t i = 0; i < table->column_count; i++) {
        size_t claim = table->widths[i] * (i + 1 == table->column_count ? 1 : 2);
        if (table->columns[i].kind != COLUMN_NUMBER && table->widths[i] > TEXT_MIN_COLUMNS &&
            claim > most) {
            widest = &table->widths[i];
            most = claim;
        }
    }
    return widest;
}

static void table_fit(struct table *table, size_t columns)
{
    size_t used = table_width(table, table->column_count);
    for (size_t *widest; used > columns && (widest = table_find_widest_text(table)); used--)
        --*widest;
}

/* Shortens the names in one column, and narrows it to what they then take. */
static void table_shorten(struct table *table, size_t column, size_t columns)
{
    size_t widest = 0;
    for (size_t i = column; i < table->cells->len; i += table->column_count) {
        char *shorter = names_shorten(table->cells->pdata[i], columns);
        g_free(table->cells->pdata[i]);
        table->cells->pdata[i] = shorter;
        widest = MAX(widest, text_width(shorter));
    }
    table->widths[column] = MIN(table->widths[column], widest);
}

static char *cut_before_line(const char *place, size_t columns)
{
    const char *line = strrchr(place, ':');
    if (!line || text_width(line) >= columns)
        return text_cut(place, columns);
    g_autofree char *file = g_strndup(place, (size_t)(line - place));
    GString *cut = g_string_new(NULL);
    g_autofree char *shown = text_cut(file, columns - text_width(line));
    text_append_safe(g_string_append(cut, shown), line, TEXT_ONE_LINE);
    return g_string_free(cut, false);
}

/* Under the last column, or as far left of it as it needs. */
static void table_print_remark(const struct table *table, const char *remark, struct page *page)
{
    size_t indent = MIN(table_indent(table), page->columns);
    size_t room = MAX(page->columns - indent, page->columns * 3 / 4);
    g_autofree char *marked = g_strconcat("└ ", remark, NULL);
    g_autofree char *shorter =
        page->columns < WHOLE_NAMES_COLUMNS ? names_shorten(marked, room) : NULL;
    g_autofree char *cut = text_cut(shorter ?: marked, page->columns);
    g_autoptr(GString) line = g_string_new(NULL);
    g_string_printf(line, "%*s%s", (int)MIN(indent, page->columns - text_width(cut)), "", cut);
    page_write(page, line);
}

static void table_print_row(const struct table *table, char **cells, struct page *page)
{
    g_autoptr(GString) line = g_string_new(NULL);
    size_t spaces = 0; /* written only when something follows them */
    for (size_t i = 0; i < table->column_count; i++) {
        if (table->widths[i] == 0)
            continue;
        g_autofree char *cell = table->columns[i].kind == COLUMN_LINE
                                    ? cut_before_line(cells[i], table->widths[i])
                                    : text_cut(cells[i], table->widths[i]);
        size_t padding = table->widths[i] - text_width(cell);
        bool is_number = table->columns[i].kind == COLUMN_NUMBER;
        spaces += GUTTER_COLUMNS + (is_number ? padding : 0);
        g_string_append_printf(line, "%*s%s", (int)spaces, "", cell);
        spaces = is_number ? 0 : padding;
    }
    page_write(page, line);
}

void table_finish(struct table *table, struct page *page)
{
    for (size_t i = 0; i < table->column_count && page->columns < WHOLE_NAMES_COLUMNS; i++)
        if (table->columns[i].kind == COLUMN_CODE)
            table_shorten(table, i, SIZE_MAX);
    table_fit(table, page->columns);
    table_join_remarks(table, page, page->columns - MIN(table_indent(table), page->columns));
    for (size_t i = 0; i < table->column_count && page->columns < WHOLE_NAMES_COLUMNS; i++)
        if (table->columns[i].kind == COLUMN_CODE)
            table_shorten(table, i, table->widths[i]);
    bool has_rows = table->cells->len > table->column_count;
    for (size_t i = 0; has_rows && i < table->cells->len; i += table->column_count) {
        table_print_row(table, (char **)&table->cells->pdata[i], page);
        size_t row = i / table->column_count;
        if (row < table->remarks->len && table->remarks->pdata[row])
            table_print_remark(table, table->remarks->pdata[row], page);
    }
    g_ptr_array_unref(table->remarks);
    g_ptr_array_unref(table->cells);
    g_free(table->widths);
    g_free(table);
}

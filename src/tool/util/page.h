/* Paragraphs and tables that fit a terminal. Any text may be given: it is made safe to show. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdio.h>

struct page {
    FILE *stream;
    size_t columns; /* the terminal's, or $COLUMNS; otherwise SIZE_MAX, and nothing is cut */
    bool has_text;
};

struct page page_open(FILE *stream);

/* An empty line, unless it would be the first. */
void page_gap(struct page *page);

/* A paragraph, wrapped at spaces. Lines after the first are indented by the width of `lead`. */
void page_print(struct page *page, const char *lead, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* The same for text that it frees. It prints nothing for NULL. */
void page_print_taken(struct page *page, const char *lead, char *text);

/* As page_print(), for text with names of functions, which a terminal shows short. */
void page_print_code(struct page *page, const char *lead, const char *text);

enum column_kind {
    COLUMN_NUMBER, /* right-aligned, and never cut */
    COLUMN_TEXT,
    COLUMN_CODE, /* text with names of functions, which a terminal shows short */
    COLUMN_LINE, /* "file.c:12", which is cut in the file's name */
};

struct column {
    const char *title;
    enum column_kind kind;
};

struct table;

/* `columns` ends with a NULL title, and must outlast the table. */
struct table *table_new(const struct column *columns);

/* Copies one cell for each column. */
void table_add(struct table *table, const char *const *cells);
#define TABLE_ADD(table, ...) table_add(table, (const char *const[]){__VA_ARGS__})

/* The same, and the last cell, of COLUMN_CODE, goes on with `remark` unless that is NULL. It
 * follows a comma if there is room, and otherwise has a line of its own. */
void table_add_remarked(struct table *table, const char *remark, const char *const *cells);
#define TABLE_ADD_REMARKED(table, remark, ...) \
    table_add_remarked(table, remark, (const char *const[]){__VA_ARGS__})

/* Prints and frees the table. A column with only empty cells is left out. */
void table_finish(struct table *table, struct page *page);

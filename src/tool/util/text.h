/* Text for people: safe on a terminal, in columns, with numbers that are easy to read. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* Whether a terminal would act on the character or show nothing for it: C0, DEL, C1, and those that
 * reorder text. No output holds one of these as it is, if it came from a user. */
bool character_is_hidden(gunichar character);

/* A copy of any bytes that a terminal can only show, on one line. Controls, invalid UTF-8 and
 * characters that reorder text are spelled out, as in \n, \x1b and \u202e. Free it with g_free().
 */
char *text_safe(const char *text);

enum text_flags {
    TEXT_ONE_LINE = 0,
    TEXT_KEEP_LAYOUT = 1, /* newlines and tabs stay, for a format that quotes them */
    TEXT_DISTINCT = 2,    /* different texts stay different: ESC is \x1b, and "\x1b" is \x5cx1b */
};

/* Appends text_safe(text), or a variant of it. */
void text_append_safe(GString *safe, const char *text, enum text_flags flags);

/* The columns that text_safe(text) takes. */
size_t text_width(const char *text);

/* text_safe(text), cut to at most `columns` with "…" at its end. Free it with g_free(). */
char *text_cut(const char *text, size_t columns);

/* The same, with spaces added to make it exactly `columns` wide. */
char *text_pad(const char *text, size_t columns);

/* The path as one word of a command that the user can paste. Free it with g_free(). */
char *text_shell_path(const char *path);

/* Returned by value, for use as an argument: printf("%8s", text_duration(ns).text). All ASCII. */
struct number_text {
    char text[32];
};

/* Three significant digits: "850 ns", "12.3 us", "1.20 ms", "45.0 s". From 1000 s, "2h 05m 09s". */
struct number_text text_duration(int64_t duration_ns);

/* "1,234,567" */
struct number_text text_count(uint64_t count);

/* "512 B", "1.50 KiB", "32.0 MiB" */
struct number_text text_bytes(uint64_t size_bytes);

/* "2026-12-25 14:03:09", in local time. */
struct number_text text_date(int64_t unix_s);

/* "'a', 'b' and 'c'", or "'a', … 'h' and 12 more": the first distinct ones among `names`, each cut
 * if it is very long. Free it with g_free(). */
char *names_list(const GPtrArray *names);

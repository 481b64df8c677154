/* A recording has no bounds of a function, only the lines that were sampled. The bounds are guessed
 * from the text, which decides how much is shown around those lines and never a figure. */
#include "tool/analysis/listing.h"

#include "tool/util/short_names.h"

#include <string.h>

enum {
    WHOLE_MAX_LINES = 50, /* a longer function loses its cold stretches */
    CONTEXT_LINES = 2,
    SEARCH_LINES = 5000
};

static const char WORD_BYTES[] = G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_";

/* The word that its definition has before the parameters. NULL for a lambda or an operator. */
static char *declared_name(const struct function *function)
{
    g_autofree char *stem = name_stem(function->name);
    const char *colon = strrchr(stem, ':');
    const char *word = colon ? colon + 1 : stem;
    word += *word == '~';
    return *word && word[strspn(word, WORD_BYTES)] == '\0' ? g_strdup(word) : NULL;
}

static size_t indent_of(const char *line)
{
    return strspn(line, " \t");
}

static bool may_declare(char *line, const char *name)
{
    char *comment = strstr(line, "//");
    if (comment)
        *comment = '\0';
    if (g_str_has_suffix(g_strchomp(line), ";"))
        return false;
    for (const char *at = line; (at = strstr(at, name)); at++) {
        const char *after = at + strlen(name);
        after += indent_of(after);
        if ((at == line || !strchr(WORD_BYTES, at[-1])) && strchr("(<", *after))
            return true;
    }
    return false;
}

/* 0 if it is not found. What is indented further than a line below it is a recursive call. */
static uint32_t find_head(const struct source_text *text, const char *name, uint32_t from)
{
    size_t margin = SIZE_MAX;
    for (uint32_t number = from; number > 0 && from - number < SEARCH_LINES; number--) {
        g_autofree char *line = source_text_line(text, number);
        size_t indent = indent_of(line);
        margin = number == from || line[indent] == '}' ? MIN(margin, indent) : margin;
        if (indent <= margin && may_declare(line, name))
            return number;
    }
    return 0;
}

/* The brace that closes the function at `head`; `from` if it is not found. */
static uint32_t find_end(const struct source_text *text, uint32_t head, uint32_t from)
{
    g_autofree char *first = source_text_line(text, head);
    if (from == head && strchr(first, '}'))
        return from;
    for (uint32_t number = from; number - from < SEARCH_LINES; number++) {
        g_autofree char *line = source_text_line(text, number);
        if (!line)
            break;
        if (indent_of(line) <= indent_of(first) && line[indent_of(line)] == '}')
            return number;
    }
    return from;
}

struct bounds {
    uint32_t first;
    uint32_t last;
    bool lacks_name;
};

static const struct line_time *line_at(const struct file_time *file, guint index)
{
    return &g_array_index(file->lines, struct line_time, index);
}

/* An interpreted function knows its first line, and ends where the indentation does. */
static struct bounds find_indented_bounds(const struct source_text *text,
                                          const struct function *function, uint32_t first,
                                          uint32_t last)
{
    struct bounds bounds = {MAX(MIN(function->first_line, first), 1), last, false};
    g_autofree char *head = source_text_line(text, bounds.first);
    for (uint32_t number = last + 1; head && number - last < SEARCH_LINES; number++) {
        g_autofree char *line = source_text_line(text, number);
        if (line && line[indent_of(line)] == '\0')
            continue;
        if (!line || indent_of(line) <= indent_of(head))
            break;
        bounds.last = number;
    }
    return bounds;
}

static struct bounds find_bounds(const struct source_text *text, const struct function *function,
                                 const struct file_time *file)
{
    uint32_t first = MIN(line_at(file, 0)->number, text->line_count);
    uint32_t last = MIN(line_at(file, file->lines->len - 1)->number, text->line_count);
    if (function_is_interpreted(function))
        return find_indented_bounds(text, function, first, last);
    g_autofree char *name = declared_name(function);
    uint32_t head = name ? find_head(text, name, first) : 0;
    if (head > 0)
        return (struct bounds){head, find_end(text, head, last), false};
    /* Its first lines can be those of a macro, or of a call that was inlined. */
    return (struct bounds){MAX(first, CONTEXT_LINES + 1) - CONTEXT_LINES,
                           MIN(last + CONTEXT_LINES, text->line_count),
                           name && last < SEARCH_LINES && !find_head(text, name, last)};
}

static void add_line(GArray *lines, const struct source_text *text, uint32_t number,
                     const struct line_time *time)
{
    struct listed_line line = {number, text ? source_text_line(text, number) : NULL, time};
    g_array_append_val(lines, line);
}

/* Adds the lines from `first` up to `end`, none of which has time. */
static void add_cold_lines(GArray *lines, const struct source_text *text, struct bounds bounds,
                           uint32_t first, uint32_t end)
{
    end = MIN(end, bounds.last + 1);
    bool is_whole =
        bounds.last - bounds.first < WHOLE_MAX_LINES || end - first <= 2 * CONTEXT_LINES + 1;
    for (uint32_t number = first; number < end; number++) {
        if (!is_whole && number == first + CONTEXT_LINES)
            number = end - CONTEXT_LINES;
        add_line(lines, text, number, NULL);
    }
}

static void add_lines(GArray *lines, const struct source_text *text, struct bounds bounds,
                      const struct file_time *file)
{
    uint32_t next = bounds.first;
    for (guint i = 0; i < file->lines->len; i++) {
        const struct line_time *line = line_at(file, i);
        if (text)
            add_cold_lines(lines, text, bounds, next, line->number);
        add_line(lines, text, line->number, line);
        next = MIN(line->number, bounds.last) + 1;
    }
    if (text)
        add_cold_lines(lines, text, bounds, next, UINT32_MAX);
}

/* What the text itself tells, where no checksum does. */
static enum source_match judge(const struct source_text *text, const struct file_time *file,
                               bool lacks_name)
{
    if (text->match == SOURCE_SAME || text->match == SOURCE_DIFFERS ||
        text->match == SOURCE_CHANGED)
        return text->match;
    if (line_at(file, file->lines->len - 1)->number > text->line_count)
        return SOURCE_TOO_SHORT;
    return lacks_name && text->match == SOURCE_UNKNOWN ? SOURCE_NAMELESS : text->match;
}

static void line_clear(void *line)
{
    g_free(((struct listed_line *)line)->text);
}

struct listing listing_make(const struct source_search *search,
                            const struct function_time *function, const struct file_time *file)
{
    struct listing listing = {.lines = g_array_new(false, false, sizeof(struct listed_line))};
    g_array_set_clear_func(listing.lines, line_clear);
    g_autoptr(GError) error = NULL;
    struct source_text *text =
        source_text_find(search, function->function->module, file->path, &error);
    struct bounds bounds = {0};
    if (text) {
        bounds = find_bounds(text, function->function, file);
        listing.path = g_strdup(text->path);
        listing.match = judge(text, file, bounds.lacks_name && function->files->len == 1);
    } else {
        listing.obstacle = g_strdup(error->message);
    }
    add_lines(listing.lines, text, bounds, file);
    source_text_free(text);
    return listing;
}

const char *listing_caveat(const struct listing *listing)
{
    static const char *const CAVEATS[] = {
        [SOURCE_UNKNOWN] = "Nothing tells whether this is the file that was built.",
        [SOURCE_DIFFERS] = "This file differs from the one that was built, by the compiler's "
                           "checksum. The times may stand beside the wrong text.",
        [SOURCE_CHANGED] = "This file differs from the one that was there when the program was "
                           "recorded. The times may stand beside the wrong text.",
        [SOURCE_NEWER] =
            "This file was modified after the program was built, so it may differ from "
            "the one that was built.",
        [SOURCE_EDITED] = "This file was modified after the recording began, so it may differ from "
                          "the one that ran.",
        [SOURCE_TOO_SHORT] =
            "This file differs from the one that was built: the code has lines past "
            "its end.",
        [SOURCE_NAMELESS] = "The function's name is not above these lines, so this file may differ "
                            "from the one that was built.",
    };
    return listing->path ? CAVEATS[listing->match] : NULL;
}

void listing_clear(struct listing *listing)
{
    g_free(listing->path);
    g_free(listing->obstacle);
    g_array_unref(listing->lines);
}

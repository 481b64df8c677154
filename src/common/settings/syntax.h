/* The syntax of settings: a list of [name.]key[=value] items, in which files and presets are
 * expanded. What the other keys mean is left to settings.c. Nothing here calls the allocator.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Text built in a fixed buffer. It is truncated to fit, while `length` counts all of it. */
struct line {
    char *text;
    size_t capacity;
    size_t length;
};

__attribute__((format(printf, 2, 3))) void line_add(struct line *line, const char *format, ...);

enum {
    SETTINGS_NAME_BYTES = 128,
    SETTINGS_ERROR_BYTES = 768,
    SETTINGS_PATH_BYTES = 1024,
};

/* [name.]key[=value], without quotes or the blanks around each part. */
struct settings_item {
    const char *source; /* as it was written, for messages */
    size_t source_length;
    bool has_name;
    bool has_value;
    char name[SETTINGS_NAME_BYTES];
    char key[SETTINGS_NAME_BYTES];
    char value[SETTINGS_PATH_BYTES]; /* only that of file= outgrows SETTINGS_NAME_BYTES */
};

/* Steps over separators and comments, to the next item or the end. */
const char *settings_item_find(const char *text);

/* Reads the item at *text and steps over it. Returns NULL, or a clause that says what is wrong and
 * what to write instead. */
const char *settings_item_read(const char **text, struct settings_item *item);

/* Finds and reads the next item of text that is known to be good. Returns false at its end. */
bool settings_item_next(const char **text, struct settings_item *item);

/* Whether it is `key`=value, without a name. */
bool settings_item_is(const struct settings_item *item, const char *key);

static inline bool settings_item_is_bare(const struct settings_item *item)
{
    return !item->has_name && !item->has_value;
}

/* Returns false, with a clause added to `problem`, to end the walk. */
typedef bool settings_visitor(void *state, const struct settings_item *item, struct line *problem);

/* On failure, `error` has a sentence that names the item, its file and line, and the cause. */
bool settings_walk(const char *text, settings_visitor *visit, void *state,
                   char error[SETTINGS_ERROR_BYTES]);

/* Adds what differs between two texts of settings_format(): "rate=1000 (was 100), a.stack=on". */
void settings_describe_change(const char *before, const char *after, struct line *line);

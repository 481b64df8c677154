/* Cuts settings into items, and each item into its name, key and value. Knows no keys. */
#pragma once

#include "common/settings/settings.h"

enum {
    SETTINGS_PATH_BYTES = 1024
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

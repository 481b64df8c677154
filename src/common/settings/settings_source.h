/* Walks the items of settings as they were typed, with files and presets replaced by what they
 * stand for. Knows no other keys. */
#pragma once

#include "common/settings/line.h"
#include "common/settings/settings_item.h"

/* Returns false, with a clause added to `problem`, to end the walk. */
typedef bool settings_visitor(void *state, const struct settings_item *item, struct line *problem);

/* On failure, `error` has a sentence that names the item, its file and line, and the cause. */
bool settings_walk(const char *text, settings_visitor *visit, void *state,
                   char error[SETTINGS_ERROR_BYTES]);

/* Adds what differs between two texts of settings_format(): "rate=1000 (was 100), a.stack=on". */
void settings_describe_change(const char *before, const char *after, struct line *line);

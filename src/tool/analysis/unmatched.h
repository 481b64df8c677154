/* Finds settings that name something that never occurred, and so did nothing. */
#pragma once

#include "common/settings/syntax.h"
#include "tool/recording/model.h"

static inline bool settings_item_is_filter(const struct settings_item *item)
{
    return settings_item_is(item, "sample_threads") || settings_item_is(item, "marker_threads");
}

/* A sentence for each such name or thread pattern in the processes' last settings. Where the
 * recording cannot tell whether a name occurred, there is none. */
GPtrArray *unmatched_find(const struct recording *recording);

/* The names that a setting can have, matched in any case. */
struct known_names;

/* Starts with those of Tacho's own markers, which need not occur to be meant. */
struct known_names *known_names_new(void);
void known_names_free(struct known_names *names);

void known_names_add(struct known_names *names, const char *name);
bool known_names_has(const struct known_names *names, const char *name);

/* NULL if none is near enough to suggest. */
const char *known_names_nearest(const struct known_names *names, const char *name);

/* Gives events, which arrive as bare text, the sites and types that markers need. Takes no lock,
 * and is safe in a signal handler. */
#pragma once

#include <tacho/markers.h>
#include <tacho/uprofiler.h>

enum {
    SHAPE_MAX_KEYS = UPROFILER_MAX_ARGUMENTS + 1 /* one says what step of an operation it is */
};

/* All of an event that does not change from one occurrence to the next. No text is NULL. */
struct shape {
    const char *name;
    const tacho_category *category;
    bool is_gauge;
    size_t key_count;
    const char *keys[SHAPE_MAX_KEYS];
};

/* What tacho_mark() takes. It points into itself. */
struct shape_site {
    tacho_marker marker;
    tacho_marker_type type;
    tacho_field fields[SHAPE_MAX_KEYS];
    _Atomic uint64_t operations; /* see events.c */
};

/* Builds a site that borrows the shape's text. */
void shape_site_init(struct shape_site *site, const struct shape *shape);

/* The lasting site for shapes of this content. NULL if too many others came first: every site takes
 * room in the catalogue, which names made at run time must not use up. */
struct shape_site *shape_site_find(const struct shape *shape);

uint64_t shape_hash(const struct shape *shape);

/* The interpreted functions that an image's catalogue names. Each source file is a module. */
#pragma once

#include "tool/recording/read/pool.h"

/* Equal ones of different images are one object. */
struct interpreted_function {
    const struct known_module *file;
    const char *name;
    uint32_t first_line;
    uint32_t number; /* from 1, within its file */
};

struct interpreted_names;

/* Takes in a SECTION_CATALOGUE, whose modules are in `modules` already. *names stays NULL until
 * there is an interpreter. Bad entries are left out. */
void interpreted_names_add(struct interpreted_names **names, struct pool *pool,
                           const GPtrArray *modules, struct cursor catalogue);
void interpreted_names_free(struct interpreted_names *names);

/* NULL for a gap, and for an id that the catalogue lacks. `names` may be NULL, here and below. */
const struct interpreted_function *interpreted_function_of(const struct interpreted_names *names,
                                                           frame_t frame);

/* What to call a frame that has no function. Free it with g_free(). */
char *interpreted_gap_name(const struct interpreted_names *names, frame_t frame);

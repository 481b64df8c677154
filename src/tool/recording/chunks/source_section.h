/* SECTION_SOURCES: the stamps of the source files that a chunk's symbols name. docs/format.md has
 * the layout. */
#pragma once

#include "common/format/buffer.h"
#include "common/format/cursor.h"
#include "tool/symbols/resolver.h"

struct source_entry {
    uint64_t module_id;
    const char *path;
    struct source_stamp stamp;
};

/* Returns false at the end, or if the rest is bad. The path points into the section. */
bool source_entry_get(struct cursor *section, struct source_entry *entry);

/* Where stamps come from. A file keeps the one that it has. */
struct source_origins {
    struct cursor catalogue;
    struct cursor earlier;           /* the section so far; may be empty */
    const struct resolver *resolver; /* may be NULL */
    bool is_recording;               /* as in resolver.stamp_source() */
};

/* Appends the content of the section that goes with `symbols`, the content of SECTION_SYMBOLS. */
void source_section_write(struct cursor symbols, const struct source_origins *origins,
                          struct buffer *section);

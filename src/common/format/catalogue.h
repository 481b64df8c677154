/* The catalogue: names that records refer to by id, kept for the life of the process.
 *
 * It is a run of entries, each aligned to 8 bytes, that ends at the area's high-water mark or at a
 * zero word. A writer claims an entry by setting its word and commits it by adding CATALOGUE_WHOLE.
 * A reader steps over entries that are not whole, and over kinds it does not know. An entry is
 * whole before any record uses its id. Two entries can have equal content.
 *
 * A forked child starts with a copy, so ids mean the same in both.
 */
#pragma once

#include "common/format/frame.h"
#include "common/format/module.h"

#include <stdatomic.h>
#include <stdint.h>

enum catalogue_kind {
    CATALOGUE_SITE = 1,   /* struct site_entry, then name, category, subcategory and file */
    CATALOGUE_MODULE = 2, /* struct module_entry, then the path */
    CATALOGUE_NOTICE = 3, /* a sentence for the reader of a report: what is missing and the fix */
    CATALOGUE_STACK = 4,  /* struct stack_entry, up to its last frame */
    /* struct type_entry, the uint32_t id of each field, then name, description, and the labels for
     * chart, tooltip and table */
    CATALOGUE_TYPE = 5,
    CATALOGUE_FIELD = 6, /* struct field_entry, then key, label and a row's text */
    /* The name of a function in the module "[kernel]", which has no file. Only the command writes
     * these, in the chunks that use them. The id is the function's frame. */
    CATALOGUE_KERNEL_FUNCTION = 7,
    /* Two texts that show that a setting found what it names, where no site does: the name of a
     * periodic callback, and a pattern of sample_threads or marker_threads that matched. */
    CATALOGUE_CALLBACK = 8,
    CATALOGUE_THREAD_PATTERN = 9,
    CATALOGUE_INTERPRETER = 10,          /* struct interpreter_entry, then its language */
    CATALOGUE_INTERPRETED_FILE = 11,     /* struct interpreted_file_entry, then the path */
    CATALOGUE_INTERPRETED_FUNCTION = 12, /* struct interpreted_function_entry, then the name */
    CATALOGUE_KIND_COUNT
};

enum {
    CATALOGUE_WHOLE = 0x80,
    CATALOGUE_KIND_MASK = 0x7f,
    CATALOGUE_SIZE_SHIFT = 8
};

/* Followed by its content. Each text ends in a NUL, and may be any other bytes. */
struct catalogue_entry {
    _Atomic uint32_t word; /* bytes of content << CATALOGUE_SIZE_SHIFT | CATALOGUE_WHOLE | kind */
    uint32_t id;           /* counts from 1 within the kind; there can be gaps */
};

enum site_kind {
    SITE_ZONE = 1,
    SITE_TOTAL = 2,
    SITE_MARKER = 3,
    SITE_GAUGE = 4,
    SITE_COUNTER = 5
};

struct site_entry {
    uint8_t kind;
    uint8_t color; /* a tacho_color */
    uint16_t flags;
    uint32_t line;
    uint32_t type;   /* of its values; 0 for none */
    uint32_t groups; /* the type's */
};

/* These two hold the numbers of tacho/marker_types.h. */
struct type_entry {
    uint32_t locations;
    uint32_t groups;
    uint32_t field_count;
};

struct field_entry {
    uint8_t type;
    uint8_t format;
    uint8_t graph;
    uint8_t color;
    uint8_t is_searchable;
    uint8_t unused[3];
};

struct module_entry {
    uint64_t file_bytes;
    uint64_t modified_unix_ns;
    uint64_t build_id_bytes;
    uint8_t build_id[MODULE_BUILD_ID_MAX_BYTES];
};

struct interpreter_entry {
    uint32_t module; /* that has its code */
};

struct interpreted_file_entry {
    uint32_t interpreter;
};

struct interpreted_function_entry {
    uint32_t file;
    uint32_t first_line;
};

enum {
    STACK_ENTRY_MAX_FRAMES = 62
};

/* A stack that created a thread. It is kept here because the thread can outlive the rings. */
struct stack_entry {
    uint64_t end;                           /* an enum stack_end */
    frame_t frames[STACK_ENTRY_MAX_FRAMES]; /* outermost first */
};

/* The distance from an entry to the next. */
static inline uint32_t catalogue_entry_stride(uint32_t content_bytes)
{
    return (uint32_t)sizeof(struct catalogue_entry) + ((content_bytes + 7) & ~7U);
}

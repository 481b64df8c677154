/* What all of the format's tables are made of: columns, times and indexes of strings. */
#pragma once

#include "tool/export/spool.h"
#include "tool/util/json.h"

#include <glib.h>
#include <stddef.h>

enum {
    NO_INDEX = -1
};

enum cell_type {
    CELL_INT,      /* int32_t */
    CELL_NULLABLE, /* int32_t, where NO_INDEX is written as null */
    CELL_LONG,     /* int64_t */
    CELL_MS,       /* int64_t nanoseconds, written as milliseconds */
    CELL_CUSTOM,
    /* The same in every row: */
    CELL_NULL,
    CELL_FALSE,
    CELL_ONE,
};

/* A table is an object of equally long arrays, written here from rows that are structs. A list of
 * columns ends with one that has no name. */
struct column {
    const char *name;
    enum cell_type type;
    size_t offset;                                     /* of the value in the row */
    void (*write)(struct json *json, const void *row); /* for CELL_CUSTOM */
};

#define COLUMN(name, type, row, member)                \
    {                                                  \
        name, type, offsetof(struct row, member), NULL \
    }
#define COLUMN_CUSTOM(name, write)  \
    {                               \
        name, CELL_CUSTOM, 0, write \
    }
#define COLUMN_CONSTANT(name, type) \
    {                               \
        name, type, 0, NULL         \
    }

/* Each puts the columns and `length` in the open object. */
void table_put_spooled(struct json *json, const struct column *columns, struct spool *spool,
                       uint32_t stream);
void table_put_array(struct json *json, const struct column *columns, const GArray *rows);

/* The format's times are milliseconds. These lose no digit. */
void write_ms(struct json *json, int64_t time_ns);
void put_ms(struct json *json, const char *key, int64_t time_ns);

/* Numbers distinct texts from 0, in order of first use. Those beyond a limit on memory go to a
 * scratch file. Only the recent ones of them are remembered, so one can get several numbers. */
struct strings {
    GPtrArray *texts; /* those within the limit */
    GHashTable *indexes;
    size_t bytes;
    size_t memory_bytes; /* the limit, for these and again for the recent ones */
    int32_t count;

    struct scratch late; /* each ends with a NUL */
    GHashTable *recent;
    size_t recent_bytes;
};

/* Without a limit, until `memory_bytes` is set. */
struct strings strings_new(void);
void strings_clear(struct strings *strings);
int32_t strings_index(struct strings *strings, const char *text);
void strings_put(struct json *json, const char *key, struct strings *strings);

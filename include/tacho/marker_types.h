/* Marker types: which values a marker or zone carries, and how viewers show them. Include <tacho.h>
 * instead.
 *
 *     TACHO_MARKER_TYPE(query, ("Query", .table_label = "{rows} rows: {sql}"),
 *                       TACHO_TEXT("sql", .label = "SQL", .searchable = true),
 *                       TACHO_U64("rows", .graph = TACHO_GRAPH_BAR));
 *
 * Settings are members of the structs below, in any order. Zero is always a good default.
 */
#ifndef TACHO_MARKER_TYPES_H
#define TACHO_MARKER_TYPES_H

#include <tacho/macros.h>

typedef enum tacho_field_type {
    TACHO_FIELD_ANY, /* takes any tacho_value */
    TACHO_FIELD_I8,
    TACHO_FIELD_I16,
    TACHO_FIELD_I32,
    TACHO_FIELD_I64,
    TACHO_FIELD_U8,
    TACHO_FIELD_U16,
    TACHO_FIELD_U32,
    TACHO_FIELD_U64,
    TACHO_FIELD_BOOL,
    TACHO_FIELD_DOUBLE,
    TACHO_FIELD_POINTER,
    TACHO_FIELD_TIME,
    TACHO_FIELD_DURATION, /* given in nanoseconds */
    TACHO_FIELD_TEXT,
    TACHO_FIELD_TEXT16,
    TACHO_FIELD_ROW /* takes no value: it shows its `text` */
} tacho_field_type;

/* A number is in the unit that its format names. For DURATION and TIME that is milliseconds, and
 * for PERCENTAGE 1 is 100%. Times and durations are converted to whichever unit is asked for. */
typedef enum tacho_format {
    TACHO_FORMAT_DEFAULT, /* what suits the field's type */
    TACHO_FORMAT_URL,
    TACHO_FORMAT_FILE_PATH,
    TACHO_FORMAT_STRING,
    TACHO_FORMAT_UNIQUE_STRING, /* one of few strings, which exports keep once */
    TACHO_FORMAT_DURATION,
    TACHO_FORMAT_TIME,
    TACHO_FORMAT_SECONDS,
    TACHO_FORMAT_MILLISECONDS,
    TACHO_FORMAT_MICROSECONDS,
    TACHO_FORMAT_NANOSECONDS,
    TACHO_FORMAT_BYTES,
    TACHO_FORMAT_PERCENTAGE,
    TACHO_FORMAT_INTEGER,
    TACHO_FORMAT_DECIMAL
} tacho_format;

typedef enum tacho_graph {
    TACHO_GRAPH_NONE,
    TACHO_GRAPH_LINE,
    TACHO_GRAPH_BAR,
    TACHO_GRAPH_FILLED_LINE
} tacho_graph;

/* Where viewers show a type's markers. 0 is the chart and the table. */
enum {
    TACHO_LOCATION_CHART = 1 << 0,
    TACHO_LOCATION_TABLE = 1 << 1,
    TACHO_LOCATION_OVERVIEW = 1 << 2,
    TACHO_LOCATION_MEMORY = 1 << 3,
    TACHO_LOCATION_IPC = 1 << 4,
    TACHO_LOCATION_FILE_IO = 1 << 5,
    TACHO_LOCATION_STACK_CHART = 1 << 6,
    TACHO_LOCATION_NONE = 1 << 7
};

typedef struct tacho_field {
    const char *key;
    const char *label; /* the key, if NULL */
    const char *text;  /* of a row */
    tacho_field_type type;
    tacho_format format;
    tacho_graph graph;
    tacho_color color; /* of the graph */
    bool searchable;
} tacho_field;

enum {
    TACHO_MAX_FIELDS = 32 /* rows included; TACHO_MARKER_TYPE takes 20, of which 16 have values */
};

/* Its content is copied on first use. In a label, {KEY} is a field and {marker.name} the name. */
typedef struct tacho_marker_type {
    uint32_t size;       /* sizeof(tacho_marker_type) */
    uint32_t field_size; /* sizeof(tacho_field) */
    const tacho_field *fields;
    size_t field_count;
    const char *name;
    const char *description;
    const char *chart_label;
    const char *tooltip_label;
    const char *table_label;
    const tacho_category *category; /* of markers that name none */
    uint32_t locations;
    uint32_t groups; /* if not 0, recorded only while the setting groups= has one of these bits */
} tacho_marker_type;

/* Each takes a key, then any settings of tacho_field. */
#define TACHO_I8(...) TACHO_FIELD_(TACHO_FIELD_I8, __VA_ARGS__)
#define TACHO_I16(...) TACHO_FIELD_(TACHO_FIELD_I16, __VA_ARGS__)
#define TACHO_I32(...) TACHO_FIELD_(TACHO_FIELD_I32, __VA_ARGS__)
#define TACHO_I64(...) TACHO_FIELD_(TACHO_FIELD_I64, __VA_ARGS__)
#define TACHO_U8(...) TACHO_FIELD_(TACHO_FIELD_U8, __VA_ARGS__)
#define TACHO_U16(...) TACHO_FIELD_(TACHO_FIELD_U16, __VA_ARGS__)
#define TACHO_U32(...) TACHO_FIELD_(TACHO_FIELD_U32, __VA_ARGS__)
#define TACHO_U64(...) TACHO_FIELD_(TACHO_FIELD_U64, __VA_ARGS__)
#define TACHO_BOOL(...) TACHO_FIELD_(TACHO_FIELD_BOOL, __VA_ARGS__)
#define TACHO_DOUBLE(...) TACHO_FIELD_(TACHO_FIELD_DOUBLE, __VA_ARGS__)
#define TACHO_POINTER(...) TACHO_FIELD_(TACHO_FIELD_POINTER, __VA_ARGS__)
#define TACHO_TIME(...) TACHO_FIELD_(TACHO_FIELD_TIME, __VA_ARGS__)
#define TACHO_DURATION(...) TACHO_FIELD_(TACHO_FIELD_DURATION, __VA_ARGS__)
#define TACHO_TEXT(...) TACHO_FIELD_(TACHO_FIELD_TEXT, __VA_ARGS__)
#define TACHO_TEXT16(...) TACHO_FIELD_(TACHO_FIELD_TEXT16, __VA_ARGS__)
#define TACHO_ANY(...) TACHO_FIELD_(TACHO_FIELD_ANY, __VA_ARGS__)

/* Text that every marker of the type shows. */
#define TACHO_ROW(label, content) TACHO_FIELD_(TACHO_FIELD_ROW, label, .text = (content))

/* Takes a variable, ("Name", settings...) and the fields. It may stand in a header. */
#define TACHO_MARKER_TYPE(variable, about, ...)                                                  \
    TACHO_STATIC_ tacho_field variable##_fields_[] = {                                           \
        TACHO_EACH_(TACHO_FIELD_DATA_, variable, __VA_ARGS__)};                                  \
    TACHO_STATIC_ tacho_marker_type variable = TACHO_CONSTANT_(                                  \
        tacho_marker_type, .size = sizeof(tacho_marker_type), .field_size = sizeof(tacho_field), \
        .fields = variable##_fields_, .field_count = TACHO_COUNT_(variable, __VA_ARGS__),        \
        .name = TACHO_OPENED_ about);                                                            \
    __extension__ enum {                                                                         \
        variable##_values_ = 0 TACHO_EACH_(TACHO_FIELD_COUNT_, variable, __VA_ARGS__),           \
        variable##_types_ = TACHO_EACH_(TACHO_FIELD_OPEN_, variable, __VA_ARGS__) UINT64_C(0)    \
            TACHO_EACH_(TACHO_FIELD_PACK_, variable, __VA_ARGS__)                                \
    }

/* The compiler sees a type as a count of values, and four bits for the type of each: the last
 * value's are the lowest. A row adds no bits. */
#define TACHO_FIELD_(which, ...) \
    (which, TACHO_CONSTANT_(tacho_field, .type = which, .key = __VA_ARGS__))
#define TACHO_FIELD_DATA_(variable, n, field) TACHO_FIELD_REST_ field,
#define TACHO_FIELD_REST_(which, ...) __VA_ARGS__
#define TACHO_FIELD_COUNT_(variable, n, field) TACHO_OPENED_(+(TACHO_FIRST_ field / 16 == 0))
/* clang-format off */
#define TACHO_FIELD_OPEN_(variable, n, field) (
#define TACHO_FIELD_PACK_(variable, n, field) \
    * (16 - TACHO_FIRST_ field / 16 * 15) + TACHO_FIRST_ field % 16)
/* clang-format on */
#define TACHO_TYPE_AT_(variable, n) \
    TACHO_CAST_(int, TACHO_CAST_(uint64_t, variable##_types_) >> ((n)-1) * 4 % 64 & 15)

#endif

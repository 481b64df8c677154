/* Describes JFR's types: those of events, and the fixed ones that their fields refer to. */
#pragma once

#include <glib.h>
#include <stdint.h>

/* The ids of the fixed types. Those of events follow. */
enum jfr_class {
    JFR_CLASS_BOOLEAN = 20,
    JFR_CLASS_INT,
    JFR_CLASS_LONG,
    JFR_CLASS_FLOAT,
    JFR_CLASS_DOUBLE,

    /* These have pools. */
    JFR_CLASS_STRING,
    JFR_CLASS_SYMBOL,
    JFR_CLASS_THREAD,
    JFR_CLASS_THREAD_GROUP,
    JFR_CLASS_THREAD_STATE,
    JFR_CLASS_CLASS,
    JFR_CLASS_METHOD,
    JFR_CLASS_FRAME_TYPE,
    JFR_CLASS_STACK_TRACE,

    JFR_CLASS_STACK_FRAME,
    JFR_CLASS_CLASS_LOADER,
    JFR_CLASS_PACKAGE,

    /* These are annotations. */
    JFR_CLASS_LABEL,
    JFR_CLASS_DESCRIPTION,
    JFR_CLASS_CATEGORY,
    JFR_CLASS_CONTENT_TYPE,

    /* These are annotations that give a unit. */
    JFR_CLASS_TIMESTAMP,
    JFR_CLASS_TIMESPAN,
    JFR_CLASS_DATA_AMOUNT,
    JFR_CLASS_PERCENTAGE,
    JFR_CLASS_MEMORY_ADDRESS,
    JFR_CLASS_UNSIGNED,

    JFR_FIRST_EVENT_CLASS
};

/* What a field holds. The comments name the member of union jfr_value. */
enum jfr_kind {
    /* integer */
    JFR_BOOLEAN,
    JFR_INT,
    JFR_LONG,
    JFR_UNSIGNED,
    JFR_TIME,
    JFR_DURATION,
    JFR_BYTES,
    JFR_ADDRESS,
    /* real */
    JFR_LOAD,
    JFR_DOUBLE,
    JFR_DOUBLE_BYTES,
    JFR_DOUBLE_SHARE,
    /* text, or NULL */
    JFR_TEXT,
    JFR_NAME,  /* lives as long as the recording, and is stored once in each chunk */
    JFR_CLASS, /* likewise */
    JFR_THREAD_STATE,
    /* the object of the same name, or NULL */
    JFR_THREAD,
    JFR_PROCESS,
    JFR_STACK,
    /* in the fixed types alone */
    JFR_TEXTS,
    JFR_SYMBOL,
    JFR_METHOD,
    JFR_FRAME_TYPE,
    JFR_FRAMES,
    JFR_CLASS_LOADER,
    JFR_PACKAGE,
};

union jfr_value {
    int64_t integer;
    double real;
    const char *text;
    const struct thread *thread;
    const struct process *process;
    const struct stack *stack;
};

/* Readers show this integer, and NaN, as N/A. */
#define JFR_NO_INTEGER INT64_MIN

struct jfr_field {
    const char *name;
    enum jfr_kind kind;
    const char *label; /* may be NULL */
};

/* Readers take an event's first field for its start. A field named "duration" must be the second.
 */
struct jfr_type {
    const char *name;
    const char *label;       /* this and the category: NULL unless it is an event's */
    const char *category;    /* under "Tacho" */
    const char *description; /* may be NULL */
    const struct jfr_field *fields;
    size_t field_count;
};

#define JFR_FIELDS(...)                                \
    .fields = (const struct jfr_field[]){__VA_ARGS__}, \
    .field_count = sizeof((const struct jfr_field[]){__VA_ARGS__}) / sizeof(struct jfr_field)

/* clang-format off */
#define JFR_START_FIELD {"startTime", JFR_TIME, "Start Time"}
#define JFR_DURATION_FIELD {"duration", JFR_DURATION, "Duration"}
#define JFR_THREAD_FIELD {"eventThread", JFR_THREAD, "Event Thread"}
#define JFR_STACK_FIELD {"stackTrace", JFR_STACK, "Stack Trace"}
/* clang-format on */

/* Appends the record that declares the fixed types, and `event_types` with ids in their order. */
void jfr_put_metadata(GString *bytes, const GPtrArray *event_types, int64_t time_ns);

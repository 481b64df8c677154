/* The kinds of value that settings take. */
#pragma once

#include "common/settings/quantity.h"

#include <stddef.h>

enum {
    SETTINGS_MAX_RATE_HZ = 10000
};

/* A switch with a third position. It is true unless it is off. */
enum choice {
    CHOICE_OFF,
    CHOICE_AUTO, /* on, as far as that gives a single-threaded program no thread */
    CHOICE_ON,
};

struct value_type {
    size_t size_bytes;
    /* Returns NULL, or a clause that says what is wrong and what to write instead. */
    const char *(*parse)(const char *text, void *value);
    /* NULL for a value that is text. */
    void (*format)(const void *value, char text[QUANTITY_TEXT_BYTES]);
};

/* Each is followed by what holds its values. */
extern const struct value_type SETTINGS_SWITCH;          /* bool: on, off, and their synonyms */
extern const struct value_type SETTINGS_TOTALS;          /* bool: true for `only` */
extern const struct value_type SETTINGS_CLOCK;           /* bool: true for `monotonic` */
extern const struct value_type SETTINGS_CHOICE;          /* enum choice */
extern const struct value_type SETTINGS_DURATION;        /* uint64_t nanoseconds */
extern const struct value_type SETTINGS_BUDGET;          /* the same; 0 for off */
extern const struct value_type SETTINGS_PERIOD;          /* likewise */
extern const struct value_type SETTINGS_RATE;            /* uint32_t hertz; 0 for off */
extern const struct value_type SETTINGS_THROTTLE;        /* likewise */
extern const struct value_type SETTINGS_DEPTH;           /* uint32_t frames */
extern const struct value_type SETTINGS_REGION_SIZE;     /* uint64_t bytes */
extern const struct value_type SETTINGS_HEAP_INTERVAL;   /* likewise */
extern const struct value_type SETTINGS_DISK;            /* the same; 0 for off */
extern const struct value_type SETTINGS_MASK;            /* uint32_t */
extern const struct value_type SETTINGS_SIGNAL;          /* int */
extern const struct value_type SETTINGS_OPTIONAL_SIGNAL; /* the same; 0 for off */
extern const struct value_type SETTINGS_FILTER;          /* char[SETTINGS_NAME_BYTES] */

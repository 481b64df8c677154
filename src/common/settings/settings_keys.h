/* The keys of the settings grammar. A new setting is a member in common/settings/settings.h and a
 * line in the table of settings_keys.c; parsing, writing, merging and suggestions follow from that.
 */
#pragma once

#include "common/settings/quantity.h"
#include "common/settings/settings.h"

struct value_type {
    size_t size_bytes;
    /* Returns NULL, or a clause that says what is wrong and what to write instead. */
    const char *(*parse)(const char *text, void *value);
    /* NULL for a value that is text. */
    void (*format)(const void *value, char text[QUANTITY_TEXT_BYTES]);
};

struct settings_key {
    const char *name;
    const struct value_type *type;
    size_t offset;       /* in struct rule_values if it has a rule_field, else in struct settings */
    uint32_t rule_field; /* for a key that is written NAME.key; 0 for the others */
};

/* Ends with a key that has no name. */
extern const struct settings_key SETTINGS_KEYS[];

/* A bool: on, off, and their usual synonyms. */
extern const struct value_type SETTINGS_SWITCH;

/* The settings grammar, shared by the variable TACHO, tacho_start() and the command's --set.
 *
 * Settings are `on`, `off`, or comma-separated `key=value`. Parsing allocates nothing, and does not
 * depend on the locale.
 */
#pragma once

#include "common/settings/quantity.h"
#include "common/settings/syntax.h"
#include "common/settings/values.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    SETTINGS_DEFAULT_SIZE_BYTES = 64 << 20,
    SETTINGS_MAX_RULES = 64,
};

/* Which of a rule's values were given. */
enum rule_field {
    RULE_ENABLED = 1 << 0,
    RULE_THRESHOLD = 1 << 1,
    RULE_HISTOGRAM = 1 << 2,
    RULE_BUDGET = 1 << 3,
    RULE_THROTTLE = 1 << 4,
    RULE_STACK = 1 << 5,
    RULE_PERIOD = 1 << 6,
};

struct rule_values {
    uint32_t given;
    bool enabled;
    bool histogram;
    bool stack;
    uint32_t throttle_hz; /* 0: none */
    uint64_t period_ns;   /* 0: never */
    uint64_t threshold_ns;
    uint64_t budget_ns; /* 0: none */
};

/* The values given as NAME.key=value for one name. */
struct settings_rule {
    char name[SETTINGS_NAME_BYTES];
    struct rule_values values;
};

struct snapshot_settings {
    int signal; /* 0: none */
    bool at_exit;
    uint64_t before_ns;
    uint64_t after_ns;
    uint64_t interval_ns;
    uint64_t disk_bytes; /* 0: no snapshots */
};

struct settings {
    bool on;             /* false only after `off` */
    uint32_t rate_hz;    /* 0: no sampling */
    uint64_t size_bytes; /* of the region */
    int signal;          /* the sampler's */
    enum choice wall;    /* whether threads are sampled off the CPU too */
    bool crashes;        /* whether the signals that mean a crash are caught */
    enum choice service; /* whether Tacho may run a thread of its own */
    bool paused;
    bool avoids_counter; /* stamps records with CLOCK_MONOTONIC whatever the kernel trusts */
    bool totals_only;    /* overrides the rate, the service and every threshold */
    char sample_threads[SETTINGS_NAME_BYTES]; /* filters of common/settings/name_filter.h */
    char marker_threads[SETTINGS_NAME_BYTES];
    uint32_t groups;   /* a marker type that has groups needs one of these bits */
    uint64_t usage_ns; /* between readings; 0: none */
    bool heap;
    uint64_t heap_interval_bytes;
    struct snapshot_settings snapshot;
    uint32_t stack_depth; /* the innermost native frames that a stack keeps */
    size_t rule_count;
    struct settings_rule rules[SETTINGS_MAX_RULES];
};

/* on, rate=100, wall=auto, size=64M, signal=URG, service=auto, paused=off, totals=on, and * for
 * each filter */
void settings_init(struct settings *settings);

/* These two leave the pages of unused rules untouched. */
void settings_init_zeroed(struct settings *settings);
void settings_copy(struct settings *to, const struct settings *from);

/* Whether `settings` is unchanged since settings_copy() made `copy` of it. */
bool settings_are_same(const struct settings *copy, const struct settings *settings);

/* Applies `text` on top of `settings`. On failure, returns false with `settings` partly changed and
 * a sentence in `error` that names the item, the cause and the fix. */
bool settings_parse(struct settings *settings, const char *text, char error[SETTINGS_ERROR_BYTES]);

/* Why a recorder that runs cannot go from the one to the other, or NULL. */
const char *settings_change_obstacle(const struct settings *now, const struct settings *next);

/* Writes text that parses back to the same settings. What settings_parse() accepts always fits
 * REGION_SETTINGS_BYTES. Returns the length that it has uncut. */
size_t settings_format(const struct settings *settings, char *text, size_t capacity);

/* What holds for a site. A rule for its name wins over one for its type, that over its category's,
 * and that over `*`. `type` and `category` may be empty. Safe in a signal handler. */
struct rule_values settings_for_site(const struct settings *settings, const char *name,
                                     const char *type, const char *category);

struct settings_key {
    const char *name;
    const struct value_type *type;
    size_t offset;       /* in struct rule_values if it has a rule_field, else in struct settings */
    uint32_t rule_field; /* for a key that is written NAME.key; 0 for the others */
};

/* Ends with a key that has no name. */
extern const struct settings_key SETTINGS_KEYS[];

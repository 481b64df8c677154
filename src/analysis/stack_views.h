/* The quantities that can be charged to stacks, for formats that hold one at a time. */
#pragma once

#include "analysis/scope.h"

/* Some of a view's quantity, with whom it belongs to. */
struct charge {
    const struct thread *thread;
    const struct stack *stack; /* never NULL */
    uint64_t context;          /* 0 for none */
    const char *state;         /* a constant such as "[wait: io]"; NULL on the CPU or if timeless */
    uint64_t count;
    uint64_t amount;
};

struct charge_sink {
    void *state;
    void (*add)(void *state, const struct charge *charge);
};

enum charge_unit {
    CHARGE_SAMPLED_NS,
    CHARGE_MEASURED_NS,
};

struct stack_view {
    const char *name;
    const char *summary;
    const char *count_name; /* these two as pprof's users know them */
    const char *amount_name;
    enum charge_unit unit;
    const char *advice; /* for a recording that has none of it */
    struct visitor visitor;
};

/* The first is the default. Ends with a row whose name is NULL. */
extern const struct stack_view stack_views[];

/* Gives the sink all of the view's charges. If there are none, the recording gains a notice. */
bool stack_view_read(const struct stack_view *view, struct recording *recording,
                     const struct scope *scope, const struct charge_sink *sink, GError **error);

/* Ignores case. NULL if there is none. */
const struct stack_view *stack_view_named(const char *name);

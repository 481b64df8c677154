/* The quantities that can be charged to stacks, for formats that hold one at a time. */
#pragma once

#include "tool/analysis/scope.h"

/* Some of a view's quantity, with whom it belongs to. */
struct charge {
    const struct process *process;
    const struct thread *thread;     /* NULL for the heap, which is the process's */
    const struct stack *stack;       /* never NULL */
    const struct stack *whole_stack; /* as in a sample; NULL for other events */
    uint64_t context;                /* 0 for none */
    const char *state;     /* a constant such as "[wait: io]"; NULL on the CPU or if timeless */
    const char *allocator; /* of the heap; interned */
    uint64_t count;
    uint64_t amount;
};

struct charge_sink {
    void *state;
    void (*add)(void *state, const struct charge *charge);
    bool takes_passing_stacks; /* as in a visitor */
};

enum charge_unit {
    CHARGE_SAMPLED_NS,
    CHARGE_MEASURED_NS,
    CHARGE_LIVE_BYTES,
    CHARGE_ALLOCATED_BYTES,
    CHARGE_PEAK_BYTES,
};

struct stack_view {
    const char *name;
    const char *summary;
    const char *count_name; /* these two as pprof's users know them */
    const char *amount_name;
    enum charge_unit unit;
    const char *advice;     /* for a recording that has none of it */
    struct visitor visitor; /* for times */
};

static inline bool stack_view_is_of_heap(const struct stack_view *view)
{
    return view->unit >= CHARGE_LIVE_BYTES;
}

/* The first is the default. Ends with a row whose name is NULL. */
extern const struct stack_view stack_views[];

/* Gives the sink all of the view's charges. */
bool stack_view_read(const struct stack_view *view, struct recording *recording,
                     const struct scope *scope, const struct charge_sink *sink, GError **error);

/* Adds a notice that says why. */
void stack_view_note_empty(const struct stack_view *view, struct recording *recording);

/* Ignores case. NULL if there is none. */
const struct stack_view *stack_view_named(const char *name);

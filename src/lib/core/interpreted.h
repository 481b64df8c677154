/* The interpreter that runs in this process, if any, and its frames. Safe in a signal handler. */
#pragma once

#include "common/interpreter/interpreter.h"
#include "common/unwind/walk.h"

#include <stdatomic.h>

#pragma GCC visibility push(hidden)

struct live_thread;

/* Reads this process through the kernel, so it never faults. Keeps errno. */
extern const struct process_reader interpreted_reader;

extern const struct interpreter *_Atomic interpreted_adopted;

/* NULL for none. What it points to never changes or goes, even if its library is unloaded. */
static inline const struct interpreter *interpreted_current(void)
{
    /* Pairs with the exchange in module_adopt(). */
    return atomic_load_explicit(&interpreted_adopted, memory_order_acquire);
}

/* Adopts the module that holds `address`, if it is an interpreter and no other is loaded. Makes no
 * system call for one that is not. There must be a region. */
void interpreted_consider(const struct module_exports *exports, uintptr_t address);

/* A walk of one thread's interpreted frames. */
struct interpreted_walk {
    struct live_thread *thread; /* the caller, or one that is blocked; NULL for the caller too */
    bool is_other_thread;
    uintptr_t stack_low;
    uintptr_t stack_high;
    size_t (*copy)(void *to, uintptr_t from, size_t size_bytes); /* NULL for the usual way */
    /* Gets the frames innermost first, on a stack of Tacho's own. Each goes under the innermost
     * native frame whose CFA is higher than its `cfa`. False ends the walk. */
    bool (*add)(struct interpreted_walk *walk, struct unwind_frame frame);
};

/* Frames that cannot be read become one INTERPRETED_UNREADABLE. Returns false if the outer
 * ones were left out for their number. */
bool interpreted_walk(struct interpreted_walk *walk);

/* These put a thread's interpreted frames among the native ones of its trace, up to its capacity.
 * `sp` is the stack pointer of the trace's first frame. */
void interpreted_weave_own(struct unwind_trace *trace, struct live_thread *thread, uintptr_t sp);
void interpreted_weave_blocked(struct unwind_trace *trace, const struct live_thread *thread,
                               uintptr_t sp, size_t (*copy)(void *, uintptr_t, size_t));

#pragma GCC visibility pop

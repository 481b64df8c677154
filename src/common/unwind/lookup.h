/* Finds the frame and the rule for an address. Safe in a signal handler except for lookup_init().
 */
#pragma once

#include "common/unwind/rule.h"

#include <stdbool.h>

/* The unloadable module that a walk was last in. It cannot be unloaded during that walk, but means
 * nothing after it. Start it zeroed. */
struct lookup {
    uintptr_t start;
    uintptr_t size_bytes;
    uintptr_t bias;
    uint32_t module;
    struct image_copy *images; /* as in struct memory */
};

void lookup_init(void);

/* Whether this is where the first function of a makecontext() stack returns to. */
bool lookup_is_fiber_exit(uintptr_t address);

/* For an address that is not in the rule cache under its own value. */
struct code_point lookup_find(struct lookup *lookup, uintptr_t pc);

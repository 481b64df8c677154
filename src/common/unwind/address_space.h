/* What a walk is given of a process: its modules and their ids, its code, and a rule cache. The
 * library has one for its own process, and the command one for any other.
 *
 * Safe in a signal handler if the space's functions are.
 */
#pragma once

#include "common/unwind/debug_frame.h"
#include "common/unwind/elf_image.h"
#include "common/unwind/rule_cache.h"

struct address_space {
    /* Spaces may share one if they agree on module ids and have no permanent images. */
    struct rule_cache *rules;
    /* Where the first function of a makecontext() stack returns to, or 0. No call precedes it. */
    uintptr_t fiber_exit;

    /* The image is valid until the next call. */
    bool (*find_image)(struct address_space *space, uintptr_t address, struct elf_image *image);
    /* FRAME_MODULE_NONE if the image cannot be named now. */
    uint32_t (*module_id)(const struct elf_image *image);
    /* Asked only about code that .eh_frame does not cover. NULL if the image has no such table. */
    const struct debug_frame *(*debug_frame)(const struct elf_image *image, uintptr_t pc);
    /* For code that neither covers. RULE_MISSING leaves the walk to guess. */
    struct unwind_rule (*fallback_rule)(const struct elf_image *image, uintptr_t pc);
    /* Returns the bytes copied, which are none outside a module. */
    size_t (*read_code)(struct address_space *space, void *to, uintptr_t from, size_t size_bytes);
};

/* Finds the FDE of a run-time address, in .eh_frame or else in .debug_frame. */
static inline bool space_function(const struct address_space *space, const struct elf_image *image,
                                  uintptr_t pc, struct eh_function *function)
{
    if (image_function(image, pc, function))
        return true;
    const struct debug_frame *table = space->debug_frame(image, pc);
    return table && debug_frame_find(table, image->bias, pc, function);
}

/* The unloadable module that a walk was last in. It cannot be unloaded during that walk, but means
 * nothing after it. Set only `space`. */
struct lookup {
    uintptr_t start;
    uintptr_t size_bytes;
    uintptr_t bias;
    uint32_t module;
    struct address_space *space;
};

/* For an address that is not in the rule cache under its own value. */
struct code_point lookup_find(struct lookup *lookup, uintptr_t pc);

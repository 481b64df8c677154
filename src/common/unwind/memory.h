/* How a walk reads a stack: a window that is read directly, and a function for all the rest. The
 * window can be the stack itself, a copy of part of it, or a test's array.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Below the stack pointer. Leaves keep data there, and an epilogue's rules still point at it. */
enum {
    RED_ZONE_BYTES = 128
};

struct memory {
    uintptr_t start;           /* the first address that the window shows */
    size_t span_bytes;         /* a whole word can be read at each offset below this */
    uintptr_t shift;           /* from an address to where the window keeps its content */
    uintptr_t sp;              /* set by the walk whenever it comes to a stack */
    struct image_copy *images; /* NULL if the stack is the walking thread's own */

    /* Moves the window onto the word at `address`. False if it cannot be read. */
    bool (*move)(struct memory *memory, uintptr_t address);
};

static inline void memory_show(struct memory *memory, uintptr_t start, const void *content,
                               size_t size_bytes)
{
    memory->start = start;
    memory->span_bytes = size_bytes < sizeof(uintptr_t) ? 0 : size_bytes - sizeof(uintptr_t) + 1;
    memory->shift = (uintptr_t)content - start;
}

static inline bool memory_shows(const struct memory *memory, uintptr_t address)
{
    return address - memory->start < memory->span_bytes;
}

/* Reads a word that the window shows. Stacks are full of a sanitizer's poisoned gaps. */
__attribute__((no_sanitize("address", "thread"))) static inline uintptr_t
memory_word(const struct memory *memory, uintptr_t address)
{
    typedef uintptr_t __attribute__((aligned(1), may_alias)) any_word;
    return *(const any_word *)(address + memory->shift);
}

static inline bool memory_read(struct memory *memory, uintptr_t address, uintptr_t *value)
{
    if (!memory_shows(memory, address) && !memory->move(memory, address))
        return false;
    *value = memory_word(memory, address);
    return true;
}

/* The state of a walk: one frame's registers, and a window on the memory that they point into.
 *
 * The window is read directly, and a function moves it. It can show the stack itself, a copy of
 * part of it, or a test's array.
 */
#pragma once

#include "common/unwind/arch.h"

/* Below the stack pointer. Leaves keep data there, and an epilogue's rules still point at it. */
enum {
    RED_ZONE_BYTES = 128
};

struct memory {
    uintptr_t start;             /* the first address that the window shows */
    size_t span_bytes;           /* a whole word can be read at each offset below this */
    uintptr_t shift;             /* from an address to where the window keeps its content */
    uintptr_t sp;                /* set by the walk whenever it comes to a stack */
    struct address_space *space; /* that the stack is in */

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

struct registers {
    /* Inside the frame's current instruction: a return address is stepped back by one, because a
     * call can be the last instruction of its function. */
    uintptr_t pc;
    uintptr_t sp;
    uintptr_t fp;   /* 0 if unknown */
    uintptr_t base; /* 0 if unknown */
    /* The address of an mcontext_t with all the others, if a signal interrupted this frame. */
    uintptr_t context;
    bool is_context_own; /* it is in the walker's own memory, so it is read directly */
};

/* For a function that is never inlined. Asking for its frame's address gives it a frame record,
 * which holds the caller's fp. */
#define REGISTERS_OF_CALLER                                                  \
    ((struct registers){                                                     \
        .pc = arch_code_address((uintptr_t)__builtin_return_address(0)) - 1, \
        .sp = (uintptr_t)__builtin_dwarf_cfa(),                              \
        .fp = *(const uintptr_t *)__builtin_frame_address(0),                \
    })

/* Reads a register by its DWARF number. False if its value is unknown. */
static inline bool registers_get(const struct registers *registers, struct memory *memory,
                                 uint64_t number, uintptr_t *value)
{
    switch (number) {
    case ARCH_SP:
        *value = registers->sp;
        return true;
    case ARCH_FP:
        *value = registers->fp;
        return true;
    case ARCH_BASE:
        *value = registers->base;
        return true;
    case ARCH_REGISTER_COUNT: /* on both processors, the number after the last is the pc's */
        *value = registers->pc;
        return true;
    default:
        break;
    }
    if (number > ARCH_REGISTER_COUNT || !registers->context)
        return false;
    uintptr_t address = registers->context + arch_context_offset((unsigned)number);
    if (!registers->is_context_own)
        return memory_read(memory, address, value);
    *value = *(const uintptr_t *)address;
    return true;
}

/* `offset` is ARCH_CONTEXT_PC or from arch_context_offset(). */
static inline uintptr_t context_register(const ucontext_t *context, size_t offset)
{
    return *(const uintptr_t *)((const char *)&context->uc_mcontext + offset);
}

static inline uintptr_t context_sp(const ucontext_t *context)
{
    return context_register(context, arch_context_offset(ARCH_SP));
}

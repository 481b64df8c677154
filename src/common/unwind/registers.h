/* What a walk knows of one frame's registers. */
#pragma once

#include "common/unwind/arch.h"
#include "common/unwind/memory.h"

struct registers {
    /* Inside the frame's current instruction: a return address is stepped back by one, because a
     * call can be the last instruction of its function. */
    uintptr_t pc;
    uintptr_t sp;
    uintptr_t fp;   /* 0 if unknown */
    uintptr_t base; /* 0 if unknown */
    /* The address of an mcontext_t with all the others, if a signal interrupted this frame. */
    uintptr_t context;
    bool is_context_own; /* it was given to the running handler, so it is safe to read */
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

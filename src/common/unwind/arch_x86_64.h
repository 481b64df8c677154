/* What the unwinder knows about x86-64. See arch.h. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <ucontext.h>

enum {
    ARCH_BASE = 3, /* rbx: the loader's lazy-binding stub keeps its frame there */
    ARCH_FP = 6,
    ARCH_SP = 7,
    ARCH_REGISTER_COUNT = 16,
    ARCH_RETURN_SLOT = 1,
    ARCH_CONTEXT_PC = offsetof(mcontext_t, gregs[REG_RIP]),
    ARCH_SIGNAL_CONTEXT = offsetof(ucontext_t, uc_mcontext),
};

/* mov $SYS_rt_sigreturn, %rax; syscall */
static const uint8_t ARCH_SIGRETURN[] = {0x48, 0xc7, 0xc0, 0x0f, 0x00, 0x00, 0x00, 0x0f, 0x05};

static inline size_t arch_context_offset(unsigned number)
{
    static const uint8_t slots[ARCH_REGISTER_COUNT] = {
        REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP,
        REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
    return offsetof(mcontext_t, gregs) + slots[number] * sizeof(greg_t);
}

static inline uintptr_t arch_code_address(uintptr_t saved)
{
    return saved;
}

static inline bool arch_is_call(uint64_t before)
{
    enum {
        CALL_DIRECT = 0xe8,
        CALL_INDIRECT = 0x10ff,
        CALL_INDIRECT_MASK = 0x38ff
    };
    for (unsigned length = 2; length <= 7; length++) {
        uint64_t code = before >> (8 * (8 - length));
        if ((code & CALL_INDIRECT_MASK) == CALL_INDIRECT ||
            (length == 5 && (uint8_t)code == CALL_DIRECT))
            return true;
    }
    return false;
}

static inline uintptr_t arch_call_target(uint64_t before, uintptr_t address)
{
    return (uint8_t)(before >> 24) == 0xe8 ? address + (uintptr_t)((int64_t)before >> 32) : 0;
}

/* The caller's stack pointer, or 0 if `sp` is not aligned as it is after a call. */
static inline uintptr_t arch_entry_cfa(uintptr_t sp)
{
    return sp % 16 == 8 ? sp + 8 : 0;
}

static inline uintptr_t arch_entry_return_slot(uintptr_t sp, uintptr_t context)
{
    (void)context;
    return sp;
}

/* A sanitizer reaches this through a wrapper before it is ready. */
__attribute__((no_sanitize("address", "thread"))) static inline long
arch_syscall(long number, const long arguments[static 6])
{
    register long r10 __asm__("r10") = arguments[3];
    register long r8 __asm__("r8") = arguments[4];
    register long r9 __asm__("r9") = arguments[5];
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(arguments[0]), "S"(arguments[1]), "d"(arguments[2]), "r"(r10), "r"(r8),
                       "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}

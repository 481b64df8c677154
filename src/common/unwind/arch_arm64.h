/* What the unwinder knows about arm64. See arch.h. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <ucontext.h>

enum {
    ARCH_BASE = 19,
    ARCH_FP = 29,
    ARCH_LINK = 30,
    ARCH_SP = 31,
    ARCH_REGISTER_COUNT = 32,
    ARCH_RETURN_SLOT = 0,
    ARCH_CONTEXT_PC = offsetof(mcontext_t, pc),
    ARCH_SIGNAL_CONTEXT = sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext),
};

/* mov x8, #SYS_rt_sigreturn; svc #0 */
static const uint8_t ARCH_SIGRETURN[] = {0x68, 0x11, 0x80, 0xd2, 0x01, 0x00, 0x00, 0xd4};

static inline size_t arch_context_offset(unsigned number)
{
    return offsetof(mcontext_t, regs) + number * sizeof(uint64_t); /* sp follows x30 */
}

static inline uintptr_t arch_code_address(uintptr_t saved)
{
    register uintptr_t link __asm__("x30") = saved;
    __asm__("hint #7" : "+r"(link)); /* xpaclri, or nothing without pointer authentication */
    return link;
}

static inline bool arch_is_call(uint64_t before)
{
    uint32_t code = (uint32_t)(before >> 32);
    return (code & 0xfc000000) == 0x94000000 /* bl */ ||
           (code & 0xfefff000) == 0xd63f0000 /* blr, signed or not */;
}

static inline uintptr_t arch_call_target(uint64_t before, uintptr_t address)
{
    int64_t instructions = (int64_t)(before << 6) >> 38;
    return before >> 58 == 0x25 /* bl */ ? address - 4 + (uintptr_t)(instructions * 4) : 0;
}

static inline uintptr_t arch_entry_cfa(uintptr_t sp)
{
    return sp;
}

static inline uintptr_t arch_entry_return_slot(uintptr_t sp, uintptr_t context)
{
    (void)sp;
    return context + arch_context_offset(ARCH_LINK);
}

/* A sanitizer reaches this through a wrapper before it is ready. */
__attribute__((no_sanitize("address", "thread"))) static inline long
arch_syscall(long number, const long arguments[static 6])
{
    register long x8 __asm__("x8") = number;
    register long x0 __asm__("x0") = arguments[0];
    register long x1 __asm__("x1") = arguments[1];
    register long x2 __asm__("x2") = arguments[2];
    register long x3 __asm__("x3") = arguments[3];
    register long x4 __asm__("x4") = arguments[4];
    register long x5 __asm__("x5") = arguments[5];
    __asm__ volatile("svc #0"
                     : "+r"(x0)
                     : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
                     : "memory");
    return x0;
}

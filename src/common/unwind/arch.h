/* Chooses the processor's header. Each defines the same names:
 *
 *   ARCH_SP, ARCH_FP, ARCH_BASE  DWARF numbers of the registers that a walk follows
 *   ARCH_REGISTER_COUNT          DWARF numbers below this are saved in an mcontext_t
 *   ARCH_RETURN_SLOT             the return address's slot (see rule_cache.h), or 0 if it varies
 *   ARCH_SIGRETURN               the machine code that a signal handler returns to
 *   ARCH_CONTEXT_PC, arch_context_offset()  places in an mcontext_t
 *   ARCH_SIGNAL_CONTEXT          from a signal frame's stack pointer to its mcontext_t
 *   arch_code_address()          a saved return address without its signature
 *   arch_is_call()               whether these bytes, just before an address, end in a call
 *   arch_call_target()           where that call goes, or 0 unless it is direct
 *   arch_entry_*()               where things are at a function's first instruction
 *   arch_syscall()               returns -errno. Leaves errno alone, and no sanitizer sees it.
 */
#pragma once

#if defined(__x86_64__)
#include "common/unwind/arch_x86_64.h"
#elif defined(__aarch64__)
#include "common/unwind/arch_arm64.h"
#else
#error "Tacho supports x86-64 and arm64"
#endif

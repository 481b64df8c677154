/* Moves the kernel's signal frame from an alternate stack to the stack that was interrupted, where
 * it would have been for a handler without SA_ONSTACK. Safe in a signal handler.
 *
 * `cfa` is the stack pointer before the kernel's "call" of the handler.
 */
#pragma once

#include "common/unwind/registers.h"

#include <signal.h>

/* Whether the kernel itself called the handler, and changed to the alternate stack for that. */
bool signal_frame_has_left_stack(const ucontext_t *context, uintptr_t cfa);

/* Copies the frame, and returns how far it went; 0 if the interrupted stack has no room. */
ptrdiff_t signal_frame_move_back(ucontext_t *context, uintptr_t cfa);

/* Whether this is a fault at the end of the stack, which has no room for a signal frame. */
bool stack_is_exhausted(const siginfo_t *info, const ucontext_t *context);

/* Makes the thread run its breakpoint instruction again. */
void signal_frame_repeat_trap(ucontext_t *context);

/* For the function that the kernel called: leaves it for `handler`, which finds the moved frame and
 * returns through it. It is a jump, so that a shadow stack stays in step. */
#ifdef __x86_64__
#define SIGNAL_FRAME_ENTER(handler, signal, info, context, distance)                       \
    __asm__ volatile("mov %0, %%rsp\n"                                                     \
                     "jmp *%1"                                                             \
                     :                                                                     \
                     : "r"((char *)(context) + (distance) - sizeof(void *)), "r"(handler), \
                       "D"(signal), "S"((char *)(info) + (distance)),                      \
                       "d"((char *)(context) + (distance))                                 \
                     : "memory")
#else
#define SIGNAL_FRAME_ENTER(handler, signal, info, context, distance)                   \
    do {                                                                               \
        uintptr_t link_ = arch_code_address((uintptr_t)__builtin_return_address(0));   \
        char *record_ = *(char **)__builtin_frame_address(0) + (distance);             \
        register long x0_ __asm__("x0") = (signal);                                    \
        register char *x1_ __asm__("x1") = (char *)(info) + (distance);                \
        register char *x2_ __asm__("x2") = (char *)(context) + (distance);             \
        register char *x3_ __asm__("x3") = record_;                                    \
        register uintptr_t x4_ __asm__("x4") = link_;                                  \
        register void *x16_ __asm__("x16") = (void *)(handler);                        \
        __asm__ volatile("mov sp, x1\n"                                                \
                         "mov x29, x3\n"                                               \
                         "mov x30, x4\n"                                               \
                         "br x16"                                                      \
                         :                                                             \
                         : "r"(x0_), "r"(x1_), "r"(x2_), "r"(x3_), "r"(x4_), "r"(x16_) \
                         : "memory");                                                  \
    } while (0)
#endif

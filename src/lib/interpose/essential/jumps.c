/* Sees longjmp, which leaves scopes without ending their zones. */
#undef _FORTIFY_SOURCE /* it would give all of these functions one name */

#include "lib/interpose/essential/wrap.h"

#include <setjmp.h>

__attribute__((noreturn)) void __longjmp_chk(jmp_buf target, int value); /* NOLINT(*-identifier) */

/* glibc stores the stack pointer XORed with a secret, and on x86-64 rotated. */
static uintptr_t disguised_sp(const struct __jmp_buf_tag *target)
{
#ifdef __x86_64__
    uintptr_t word = (uintptr_t)target->__jmpbuf[6];
    return word >> 17 | word << 47;
#else
    return (uintptr_t)target->__jmpbuf[13];
#endif
}

static __attribute__((noinline)) uintptr_t caller_sp(void)
{
    __asm__ volatile("");
    return (uintptr_t)__builtin_dwarf_cfa();
}

static uintptr_t secret;

__attribute__((constructor)) static void secret_learn(void)
{
    jmp_buf probe;
    (void)_setjmp(probe);
    secret = disguised_sp(probe) ^ caller_sp();
}

#define WRAP_JUMP(name)                                                  \
    REAL(name)                                                           \
    WRAPPER void name(jmp_buf target, int value)                         \
    {                                                                    \
        if (secret != 0)                                                 \
            tacho_runtime_hooks_.jumping(disguised_sp(target) ^ secret); \
        real_##name()(target, value);                                    \
        __builtin_unreachable();                                         \
    }

WRAP_JUMP(longjmp)
WRAP_JUMP(_longjmp)
WRAP_JUMP(siglongjmp)
WRAP_JUMP(__longjmp_chk)

#include "lib/probes/crash/signal_frame.h"

#include "lib/core/unwind/live_memory.h"

#include <sys/syscall.h>

enum {
    FRAME_ALIGNMENT = 64, /* of the saved vector registers */
    PAGE_BYTES = 4096,    /* divides every real page size */
    OWN_FRAME_MAX_BYTES = 1 << 20,
    MINSIGSTKSZ_BYTES = 1024, /* no kernel's signal frame is smaller */
};

static bool stack_holds(const stack_t *stack, uintptr_t address)
{
    return address - (uintptr_t)stack->ss_sp - 1 < stack->ss_size;
}

bool signal_frame_has_left_stack(const ucontext_t *context, uintptr_t cfa)
{
    return cfa + ARCH_SIGNAL_CONTEXT == (uintptr_t)&context->uc_mcontext &&
           stack_holds(&context->uc_stack, cfa) &&
           !stack_holds(&context->uc_stack, context_sp(context));
}

/* Has the kernel write a word there, which grows the stack as a signal frame would. */
static bool word_is_writable(uintptr_t address)
{
    long arguments[6] = {SIG_BLOCK, 0, (long)address, sizeof(uint64_t)};
    return arch_syscall(SYS_rt_sigprocmask, arguments) == 0;
}

bool stack_is_exhausted(const siginfo_t *info, const ucontext_t *context)
{
    uintptr_t sp = context_sp(context);
    return info->si_signo == SIGSEGV && info->si_code > 0 &&
           (uintptr_t)info->si_addr - (sp - PAGE_BYTES) < OWN_FRAME_MAX_BYTES &&
           !page_is_readable((sp - RED_ZONE_BYTES - MINSIGSTKSZ_BYTES) & -(uintptr_t)PAGE_BYTES);
}

/* A frame has one pointer into itself. */
static void frame_relink(ucontext_t *context, ptrdiff_t distance)
{
#ifdef __x86_64__
    if (context->uc_mcontext.fpregs != NULL)
        context->uc_mcontext.fpregs = (void *)((char *)context->uc_mcontext.fpregs + distance);
#else
    struct _aarch64_ctx *record = (struct _aarch64_ctx *)context->uc_mcontext.__reserved;
    for (; record->magic != 0; record = (struct _aarch64_ctx *)((char *)record + record->size))
        if (record->magic == EXTRA_MAGIC)
            ((struct extra_context *)record)->datap += distance;
#endif
}

/* The frame reaches to the top of the alternate stack. No sanitizer knows of either place. */
__attribute__((no_sanitize("address", "thread"))) ptrdiff_t
signal_frame_move_back(ucontext_t *context, uintptr_t cfa)
{
    uintptr_t start = cfa - ARCH_RETURN_SLOT * sizeof(uintptr_t);
    uintptr_t end =
        ((uintptr_t)context->uc_stack.ss_sp + context->uc_stack.ss_size) & -sizeof(uintptr_t);
    uintptr_t distance = (context_sp(context) - RED_ZONE_BYTES - end) & -(uintptr_t)FRAME_ALIGNMENT;
    for (uintptr_t at = start + distance; at < end + distance; at = (at | (PAGE_BYTES - 1)) + 1)
        if (!word_is_writable(at))
            return 0;
    for (uintptr_t at = start; at < end; at += sizeof(uintptr_t))
        *(volatile uintptr_t *)(at + distance) = *(const uintptr_t *)at;
    frame_relink((ucontext_t *)((char *)context + distance), (ptrdiff_t)distance);
    return (ptrdiff_t)distance;
}

void signal_frame_repeat_trap(ucontext_t *context)
{
#ifdef __x86_64__
    enum {
        TRAP_BREAKPOINT = 3
    };
    context->uc_mcontext.gregs[REG_RIP] -=
        context->uc_mcontext.gregs[REG_TRAPNO] == TRAP_BREAKPOINT;
#else
    (void)context; /* the pc is still at it */
#endif
}

#include "lib/core/signal_stack.h"

#include "common/unwind/arch.h"
#include "lib/core/footprint.h"
#include "lib/core/recorder.h"
#include "lib/core/thread.h"

#include <errno.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Tacho needs a few KiB. The rest is for handlers of the program's. Pages cost nothing until they
 * are touched. */
enum {
    STACK_BYTES = 128 << 10,
    LARGE_STACK_BYTES = 8 << 20,
    GUARD_BYTES = 64 << 10, /* a whole page of any size */
    ENTRY_BYTES = 512,      /* what a handler of Tacho's uses before it changes stacks */
};

static _Atomic bool is_enabled;
static _Atomic bool wants_large;

/* Unlike the thread's entry this outlives a fork, as the kernel's setting does. */
static THREAD_LOCAL struct signal_space *own_space;

/* The program's, while Tacho's stands in for it. */
static THREAD_LOCAL stack_t tiny_stack;

void signal_stacks_enable(void)
{
    atomic_store(&is_enabled, true);
}

UNCHECKED static int kernel_exchange(const stack_t *wanted, stack_t *before)
{
    return (int)syscall(SYS_sigaltstack, wanted, before);
}

static char *stack_map(size_t size_bytes)
{
    char *guard = mmap(NULL, GUARD_BYTES + size_bytes, PROT_NONE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (guard == MAP_FAILED)
        return NULL;
    munlock(guard, GUARD_BYTES + size_bytes); /* after mlockall(), every page would exist */
    if (mprotect(guard + GUARD_BYTES, size_bytes, PROT_READ | PROT_WRITE) == 0)
        return guard + GUARD_BYTES;
    munmap(guard, GUARD_BYTES + size_bytes);
    return NULL;
}

/* A signal stack stays with its registry entry, which is reused only when the kernel says that
 * the thread is gone. */
static bool space_take(struct live_thread *thread)
{
    if (thread->signals == NULL && own_space != NULL) {
        own_space->fault = (struct thread_fault){0}; /* it was the parent's */
        thread->signals = own_space;
    } else if (thread->signals == NULL) {
        char *base = footprint_take_stack(GUARD_BYTES + STACK_BYTES)
                         ? stack_map(STACK_BYTES + sizeof *own_space)
                         : NULL;
        thread->signals = base != NULL ? (struct signal_space *)(base + STACK_BYTES) : NULL;
    }
    own_space = thread->signals;
    return own_space != NULL;
}

/* Under a limit on address space, the program needs the room more. */
static void *large_stack_map(void)
{
    char *base = footprint_limit_bytes() == UINT64_MAX ? stack_map(LARGE_STACK_BYTES) : NULL;
    if (base != NULL)
        madvise(base, LARGE_STACK_BYTES, MADV_NOHUGEPAGE);
    else
        atomic_store(&wants_large, false);
    return base;
}

static stack_t own_stack(void)
{
    if (wants_large && own_space->large_stack == NULL)
        own_space->large_stack = large_stack_map();
    if (wants_large && own_space->large_stack != NULL)
        return (stack_t){.ss_sp = own_space->large_stack, .ss_size = LARGE_STACK_BYTES};
    return (stack_t){.ss_sp = (char *)own_space - STACK_BYTES, .ss_size = STACK_BYTES};
}

static bool stack_is_wanting(const stack_t *stack)
{
    return stack->ss_size == 0 ||
           (wants_large && stack->ss_size == STACK_BYTES && signal_stack_is_ours(stack));
}

static void stack_renew(void)
{
    int saved_errno = errno;
    stack_t stack;
    if (kernel_exchange(NULL, &stack) == 0 && stack_is_wanting(&stack)) {
        stack = own_stack();
        kernel_exchange(&stack, NULL);
    }
    errno = saved_errno;
}

/* Sanitizers call this before they are ready for instrumented code, as they do the last two. */
UNCHECKED void signal_stacks_enlarge(void)
{
    static _Atomic bool was_asked;
    if (atomic_exchange(&was_asked, true))
        return;
    atomic_store(&wants_large, true);
    if (own_space != NULL)
        stack_renew();
}

void signal_stack_install(struct live_thread *thread)
{
    int saved_errno = errno;
    if (is_enabled && space_take(thread))
        stack_renew();
    errno = saved_errno;
}

void signal_stack_install_on_return(struct live_thread *thread, ucontext_t *context)
{
    /* The kernel refuses to change a stack that the interrupted code is on, and so does no harm. */
    if (is_enabled && (own_space == NULL || stack_is_wanting(&context->uc_stack)) &&
        space_take(thread) && stack_is_wanting(&context->uc_stack))
        context->uc_stack = own_stack();
}

/* Calls `function` with the stack pointer at `top`. */
__attribute__((visibility("hidden"))) void stack_switch_call(const siginfo_t *info,
                                                             const ucontext_t *context,
                                                             signal_function *function, void *top);

__asm__(".pushsection .text\n"
        ".type stack_switch_call, %function\n"
        "stack_switch_call:\n"
#ifdef __x86_64__
        "push %rbp\n"
        "mov %rsp, %rbp\n"
        "mov %rcx, %rsp\n"
        "call *%rdx\n"
        "leave\n"
#else
        "stp x29, x30, [sp, -16]!\n"
        "mov x29, sp\n"
        "mov sp, x3\n"
        "blr x2\n"
        "mov sp, x29\n"
        "ldp x29, x30, [sp], 16\n"
#endif
        "ret\n"
        ".size stack_switch_call, . - stack_switch_call\n"
        ".popsection");

void signal_stack_call(signal_function *function, const siginfo_t *info, const ucontext_t *context)
{
    if (own_space != NULL && signal_stack_left_bytes(context) != SIZE_MAX &&
        !signal_stack_is_ours(&context->uc_stack))
        stack_switch_call(info, context, function, own_space);
    else
        function(info, context);
}

UNCHECKED bool signal_stack_is_ours(const stack_t *stack)
{
    return own_space != NULL && stack->ss_sp != NULL &&
           (stack->ss_sp == (char *)own_space - STACK_BYTES ||
            stack->ss_sp == own_space->large_stack);
}

bool signal_stack_stands_in(void)
{
    return tiny_stack.ss_size != 0;
}

/* Whether the kernel would accept the stack, and a sample overflow it. */
static bool stack_is_tiny(const stack_t *stack)
{
#ifdef __x86_64__
    /* The kernel's figure counts AMX's registers, which few frames have. */
    const size_t least_bytes = 2048;
    const size_t most_frame_bytes = 3648;
#else
    const size_t least_bytes = 5120;
    const size_t most_frame_bytes = 16 << 10;
#endif
    int saved_errno = errno;
    size_t frame_bytes = getauxval(AT_MINSIGSTKSZ);
    errno = saved_errno;
    if (frame_bytes == 0 || frame_bytes > most_frame_bytes)
        frame_bytes = most_frame_bytes;
    return stack->ss_flags == 0 && stack->ss_size >= least_bytes &&
           stack->ss_size < frame_bytes + ENTRY_BYTES;
}

/* The call is the program's, so a seccomp filter gets to judge it. */
UNCHECKED static int program_exchange(const stack_t *wanted, stack_t *before)
{
    long result = arch_syscall(SYS_sigaltstack, (long[6]){(long)wanted, (long)before});
    if (result != 0)
        errno = (int)-result;
    return result != 0 ? -1 : 0;
}

UNCHECKED int signal_stack_exchange(const stack_t *wanted, stack_t *before)
{
    if (own_space == NULL)
        return program_exchange(wanted, before);
    stack_t asked = wanted != NULL ? *wanted : (stack_t){0};
    bool is_tiny = wanted != NULL && stack_is_tiny(&asked);
    stack_t passed = is_tiny ? own_stack() : asked;
    if (program_exchange(wanted != NULL ? &passed : NULL, before) != 0)
        return -1;
    if (before != NULL && signal_stack_is_ours(before))
        *before = (stack_t){.ss_sp = tiny_stack.ss_sp,
                            .ss_size = tiny_stack.ss_size,
                            .ss_flags = signal_stack_stands_in() ? before->ss_flags : SS_DISABLE};
    if (wanted != NULL)
        tiny_stack = is_tiny ? asked : (stack_t){0};
    if (asked.ss_flags & SS_DISABLE)
        stack_renew();
    return 0;
}

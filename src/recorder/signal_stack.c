#include "recorder/signal_stack.h"

#include "recorder/thread.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Tacho needs a few KiB. The rest is for handlers of the program that ask for an alternate stack
 * in a thread that has none, and so land on this one. Pages cost nothing until they are touched. */
enum {
    STACK_BYTES = 256 << 10,
    GUARD_BYTES = 64 << 10, /* a whole page of any size */
};

static _Atomic bool is_enabled;

/* Unlike the thread's entry this outlives a fork, as the kernel's setting does. */
static THREAD_LOCAL void *own_base;

void signal_stacks_enable(void)
{
    atomic_store(&is_enabled, true);
}

static int kernel_exchange(const stack_t *wanted, stack_t *before)
{
    return (int)syscall(SYS_sigaltstack, wanted, before);
}

static stack_t own_stack(void)
{
    return (stack_t){.ss_sp = own_base, .ss_size = STACK_BYTES};
}

static void *stack_map(void)
{
    char *guard = mmap(NULL, GUARD_BYTES + STACK_BYTES, PROT_NONE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (guard == MAP_FAILED)
        return NULL;
    if (mprotect(guard + GUARD_BYTES, STACK_BYTES, PROT_READ | PROT_WRITE) == 0)
        return guard + GUARD_BYTES;
    munmap(guard, GUARD_BYTES + STACK_BYTES);
    return NULL;
}

/* A stack stays with its entry, which passes on only when the kernel says that the thread is gone.
 */
static bool stack_take(struct thread *thread)
{
    if (thread->signal_stack == NULL)
        thread->signal_stack = own_base ?: stack_map();
    own_base = thread->signal_stack;
    return own_base != NULL;
}

void signal_stack_install(struct thread *thread)
{
    int saved_errno = errno;
    stack_t now;
    if (is_enabled && kernel_exchange(NULL, &now) == 0 && now.ss_flags & SS_DISABLE &&
        stack_take(thread)) {
        now = own_stack();
        kernel_exchange(&now, NULL);
    }
    errno = saved_errno;
}

void signal_stack_install_on_return(struct thread *thread, ucontext_t *context)
{
    if (context->uc_stack.ss_size == 0 && is_enabled && stack_take(thread))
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
    if (signal_stack_left_bytes(context) != SIZE_MAX && !signal_stack_is_ours(&context->uc_stack) &&
        (own_base = own_base ?: stack_map()) != NULL)
        stack_switch_call(info, context, function, (char *)own_base + STACK_BYTES);
    else
        function(info, context);
}

/* Sanitizers call this and the next before they are ready for instrumented code. */
__attribute__((no_sanitize("address", "thread"))) bool signal_stack_is_ours(const stack_t *stack)
{
    return own_base != NULL && stack->ss_sp == own_base;
}

__attribute__((no_sanitize("address", "thread"))) int signal_stack_exchange(const stack_t *wanted,
                                                                            stack_t *before)
{
    int result = (int)syscall(SYS_sigaltstack, wanted, before);
    if (result != 0 || own_base == NULL)
        return result;
    if (before != NULL && signal_stack_is_ours(before))
        *before = (stack_t){.ss_flags = SS_DISABLE};
    if (wanted != NULL && wanted->ss_flags & SS_DISABLE) {
        stack_t ours = own_stack();
        kernel_exchange(&ours, NULL);
    }
    return 0;
}

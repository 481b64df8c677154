/* Stacks are shared by all threads, and the first free one is taken, so a process has only as many
 * as it ever needed at once. Sanitizers come here before they are ready: nothing is instrumented.
 */
#include "lib/core/own_stack.h"

#include "lib/core/lock.h"
#include "lib/core/recorder.h"
#include "lib/core/sandbox.h"
#include "lib/core/sparse.h"
#include "lib/core/unwind/unwind.h"
#include "lib/core/valgrind.h"

#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>

enum {
    MAX_STACKS = 64,
    BUILT_IN_STACKS = 2, /* these need no system call */
};

static _Atomic uint64_t taken; /* a bit for each stack */
static char *mapped[MAX_STACKS];
static _Alignas(64) char built_in[BUILT_IN_STACKS][OWN_STACK_BYTES] SPARSE;

/* Calls `function` with the stack pointer at `top`. */
__attribute__((visibility("hidden"))) void own_stack_switch(void *argument,
                                                            void (*function)(void *), char *top);

__asm__(".pushsection .text\n"
        ".balign 16\n"
        ".type own_stack_switch, %function\n"
        "own_stack_switch:\n"
        ".cfi_startproc\n"
#ifdef __x86_64__
        "push %rbp\n"
        ".cfi_def_cfa_offset 16\n"
        ".cfi_offset %rbp, -16\n"
        "mov %rsp, %rbp\n"
        ".cfi_def_cfa_register %rbp\n"
        "mov %rdx, %rsp\n"
        "call *%rsi\n"
        "leave\n"
        ".cfi_def_cfa %rsp, 8\n"
#else
        "stp x29, x30, [sp, -16]!\n"
        ".cfi_def_cfa_offset 16\n"
        ".cfi_offset x29, -16\n"
        ".cfi_offset x30, -8\n"
        "mov x29, sp\n"
        ".cfi_def_cfa_register x29\n"
        "mov sp, x2\n"
        "blr x1\n"
        "mov sp, x29\n"
        "ldp x29, x30, [sp], 16\n"
        ".cfi_def_cfa sp, 0\n"
        ".cfi_restore x29\n"
        ".cfi_restore x30\n"
#endif
        "ret\n"
        ".cfi_endproc\n"
        ".size own_stack_switch, . - own_stack_switch\n"
        ".popsection");

extern __attribute__((weak)) char thread_sanitizer[] __asm__("__tsan_init");

/* ThreadSanitizer would take a stack's next user for a race, and valgrind a switch for a huge
 * frame. */
static bool checker_forbids_switch(void)
{
    return thread_sanitizer != NULL || valgrind_is_running();
}

/* Returns MAX_STACKS if all are taken. */
static int stack_take(void)
{
    uint64_t before = atomic_load_explicit(&taken, memory_order_relaxed);
    while (before != UINT64_MAX)
        /* Pairs with stack_give(). */
        if (atomic_compare_exchange_weak(&taken, &before, before | (before + 1)))
            return __builtin_ctzll(~before);
    return MAX_STACKS;
}

static void stack_give(int index)
{
    if (index < MAX_STACKS)
        atomic_fetch_and_explicit(&taken, ~(UINT64_C(1) << index), memory_order_release);
}

static __attribute__((noinline)) char *stack_map(void)
{
    static const long arguments[6] = {0, OWN_STACK_BYTES, PROT_READ | PROT_WRITE,
                                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1};
    long address = sandbox_syscall(SYS_mmap, arguments);
    return address < 0 ? NULL : (char *)address;
}

/* The lowest address, or NULL if there is no memory. */
static char *stack_find(int index)
{
    if (index < BUILT_IN_STACKS)
        return built_in[index];
    if (index == MAX_STACKS)
        return NULL;
    if (mapped[index] == NULL)
        mapped[index] = stack_map();
    return mapped[index];
}

/* Lies at the top of the stack. */
struct visit {
    _Alignas(16) struct unwind_detour detour;
    void (*function)(void *);
    void *argument;
    int cancel_type;
};

static void call_uncancelled(void (*function)(void *), void *argument)
{
    int saved_errno = errno;
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    function(argument);
    pthread_setcancelstate(cancel_state, NULL);
    errno = saved_errno;
}

/* An asynchronous cancellation would act on being enabled here, and the stack be lost. */
static void visit_run(void *pointer)
{
    struct visit *visit = pointer;
    const struct unwind_detour *outer = unwind_detour;
    pthread_setcanceltype(PTHREAD_CANCEL_DEFERRED, &visit->cancel_type);
    unwind_detour = &visit->detour;
    call_uncancelled(visit->function, visit->argument);
    unwind_detour = outer;
}

__attribute__((noinline)) void own_stack_call(void (*function)(void *), void *argument)
{
    if (unwind_detour_holds((uintptr_t)__builtin_frame_address(0))) {
        call_uncancelled(function, argument);
        return;
    }
    uint64_t mask = signals_hold();
    int index = checker_forbids_switch() ? MAX_STACKS : stack_take();
    char *stack = stack_find(index);
    int cancel_type = PTHREAD_CANCEL_DEFERRED;
    if (stack != NULL) {
        struct visit *visit = (struct visit *)(stack + OWN_STACK_BYTES) - 1;
        visit->detour.low = (uintptr_t)stack;
        visit->detour.origin = REGISTERS_OF_CALLER;
        visit->function = function;
        visit->argument = argument;
        own_stack_switch(visit, visit_run, (char *)visit);
        cancel_type = visit->cancel_type;
    } else {
        call_uncancelled(function, argument);
    }
    stack_give(index);
    signals_release(mask);
    if (cancel_type != PTHREAD_CANCEL_DEFERRED)
        pthread_setcanceltype(cancel_type, NULL);
}

extern __attribute__((weak)) void unpoison(const void *,
                                           size_t) __asm__("__asan_unpoison_memory_region");

/* AddressSanitizer's marks on a frame stay until it returns, which a vanished thread's never do. */
void own_stacks_reset(void)
{
    uintptr_t sp = (uintptr_t)__builtin_frame_address(0);
    for (uint64_t left = atomic_load(&taken); left != 0; left &= left - 1) {
        int index = __builtin_ctzll(left);
        const char *stack = index < BUILT_IN_STACKS ? built_in[index] : mapped[index];
        if (sp - (uintptr_t)stack < OWN_STACK_BYTES)
            continue;
        if (unpoison != NULL && stack != NULL)
            unpoison(stack, OWN_STACK_BYTES);
        stack_give(index);
    }
}

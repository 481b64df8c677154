/* Gives each thread an alternate signal stack, without which a stack overflow kills it before any
 * handler can run. A stack of the program's own takes precedence unless a signal frame would
 * not fit it, and the program is told of no other. Safe in a signal handler.
 */
#pragma once

#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct live_thread;

/* Less may not hold a handler and a second signal frame. */
enum {
    SIGNAL_STACK_CRAMPED_BYTES = 24 << 10
};

/* The fault whose handler the thread is in. See lib/probes/crash/faults.c. */
struct thread_fault {
    _Atomic uintptr_t cfa;   /* the handler runs below this; 0 if there is no fault */
    _Atomic uintptr_t floor; /* and above this */
    _Atomic uint32_t record; /* the number of its record, or 0 */
    _Atomic int signal;
    bool has_returned; /* then the next two are no longer valid */
    const siginfo_t *info;
    const ucontext_t *context;
    uintptr_t sp; /* at the fault */
};

/* Lies just above the thread's stack. */
struct signal_space {
    struct thread_fault fault;
    void *_Atomic large_stack; /* NULL until one is needed */
};

/* Threads get stacks from now on. */
void signal_stacks_enable(void);

/* The program has a handler with SA_ONSTACK. In a thread without an alternate stack, that would
 * have had the thread's own, so from now on Tacho's are as large. */
void signal_stacks_enlarge(void);

/* For the calling thread. Keeps errno. */
void signal_stack_install(struct live_thread *thread);

/* The same from a handler, where it takes effect as the handler returns. */
void signal_stack_install_on_return(struct live_thread *thread, ucontext_t *context);

/* Whether this is the stack that Tacho gave the calling thread. */
bool signal_stack_is_ours(const stack_t *stack);

/* Whether the calling thread has Tacho's stack in place of a tiny one of the program's. */
bool signal_stack_stands_in(void);

/* For a handler: the room below its caller on the alternate stack, or SIZE_MAX if it is on another.
 */
static inline __attribute__((always_inline)) size_t
signal_stack_left_bytes(const ucontext_t *context)
{
    size_t left_bytes = (uintptr_t)__builtin_frame_address(0) - (uintptr_t)context->uc_stack.ss_sp;
    return left_bytes < context->uc_stack.ss_size ? left_bytes : SIZE_MAX;
}

/* For a handler that has every signal blocked: makes the call, on Tacho's stack if the program's
 * alternate one is in use. */
typedef void signal_function(const siginfo_t *info, const ucontext_t *context);
void signal_stack_call(signal_function *function, const siginfo_t *info, const ucontext_t *context);

/* sigaltstack(), as the program is to see it. */
int signal_stack_exchange(const stack_t *wanted, stack_t *before);

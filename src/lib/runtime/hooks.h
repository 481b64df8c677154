/* The table through which the preload library reaches the recorder. The two libraries are built and
 * installed together, so this is no stable interface. */
#pragma once

#include "lib/core/sandbox.h"
#include "lib/core/thread.h"
#include "lib/probes/cpu/claims.h"
#include "lib/probes/cpu/in_step.h"
#include "lib/probes/cpu/onstack.h"
#include "lib/probes/crash/handler.h"
#include "lib/probes/crash/mask.h"
#include "lib/probes/file_locks.h"
#include "lib/probes/heap.h"
#include "lib/probes/timed_calls.h"
#include "lib/probes/waiters.h"
#include "lib/probes/wakes.h"

#include <signal.h>

/* Passes from a thread to one that it creates. It is not from malloc, since a free() would give
 * the new thread an arena. */
struct thread_start {
    struct thread_origin origin;
    void *routine;
    void *argument;
};

struct runtime_hooks {
    /* For a thread that the caller is about to create, or NULL if it is not to be recorded. Frames
     * up to `wrapper_cfa` are left out of its origin's stack. Either of the next two frees it. */
    struct thread_start *(*thread_creating)(const void *routine, uintptr_t wrapper_cfa);
    void (*thread_start_free)(struct thread_start *start);
    void (*thread_created)(struct thread_start *start);
    /* Called by the creator, after any successful pthread_create or thrd_create. */
    void (*thread_spawned)(void);
    void (*thread_renamed)(pid_t tid, const char *name);

    void (*start_early)(int argc, char **argv, char **environment);
    void (*announce_end)(enum ending ending, int exit_status);
    void (*expect_child)(pid_t pid);
    void *(*library_loaded)(const void *code); /* loads_note() */
    void (*jumping)(uintptr_t sp);
    void (*safe_point)(enum safe_point point);
    void (*rights_changed)(void);
    void (*service_shed)(void);
    void (*fork_begin)(void);
    void (*fork_end)(bool is_child);
    bool (*service_yield_slot)(void);
    /* Whether Tacho's threads must leave before libc changes the ids of every thread. */
    bool (*service_would_differ)(void);
    /* The calling thread is about to end by the system call. */
    void (*thread_exiting)(int status);
    /* Ends Tacho's threads, or returns false if there are none. Both keep errno. */
    bool (*service_leave)(void);
    void (*service_return)(void);
    void *(*find_next)(const void *address, const char *name); /* export_find_next() */
    /* own_stack_call(), for whatever needs more than a few hundred bytes of stack. */
    void (*own_stack_call)(void (*function)(void *), void *argument);
    __typeof__(&recorder_own_ranges) own_ranges;
    /* By how much this process's region is larger than one made under that RLIMIT_AS. */
    uint64_t (*region_excess_bytes)(uint64_t limit_bytes);

    long (*confine)(long number, const long arguments[static 6]);
    __typeof__(&sandbox_allows) sandbox_allows;
    __typeof__(&sandbox_allows_clock) sandbox_allows_clock;
    __typeof__(&sandbox_meets) sandbox_meets;
    __typeof__(&sandbox_syscall) sandbox_syscall;
    __typeof__(&sandbox_enter) sandbox_enter;
    __typeof__(&sandbox_leave) sandbox_leave;

    /* The sampler's signal, or 0. */
    int (*signal)(void);
    bool (*owns_signal)(const siginfo_t *info);
    __typeof__(&claims_takes_signal) claims_takes_signal;
    __typeof__(&claims_sigaction) claims_sigaction;
    __typeof__(&claims_await) claims_await;
    __typeof__(&onstack_sigaction) onstack_sigaction;
    bool (*has_cut_wait)(void);
    void (*in_step_pause)(void);
    bool (*in_step_resume)(bool is_check);

    /* For the signals that mean a crash. */
    __typeof__(&crash_takes_signal) crash_takes_signal;
    __typeof__(&crash_sigaction) crash_sigaction;
    __typeof__(&sigaltstack) sigaltstack;
    void (*signal_stacks_enlarge)(void);
    __typeof__(&signal_mask_change) mask_change;
    bool (*mask_reveal)(void);
    void (*mask_conceal)(void);

    __typeof__(&call_begin_unusual) call_begin_unusual;
    __typeof__(&call_prepare) call_prepare;
    __typeof__(&call_end_unusual) call_end_unusual;
    __typeof__(&loop_busy_record) loop_busy_record;

    __typeof__(&waiter_enter) waiter_enter;
    __typeof__(&waiter_leave) waiter_leave;
    __typeof__(&wake_prepare) wake_prepare;
    __typeof__(&wake_record) wake_record;
    __typeof__(&file_lock_taken) file_lock_taken;
    __typeof__(&file_lock_released) file_lock_released;
    __typeof__(&file_lock_is_held) file_lock_is_held;
    __typeof__(&timed_calls_watch_signals) timed_calls_watch_signals;

    __typeof__(&heap_allocated) heap_allocated;
    __typeof__(&heap_freed) heap_freed;
    __typeof__(&heap_detach) heap_detach;
    __typeof__(&heap_settle) heap_settle;
};

extern __attribute__((visibility("default"))) const struct runtime_hooks tacho_runtime_hooks_;

/* The two ends of a wait for an object in memory: lib/probes/waiters.h and lib/probes/wakes.h. */
#pragma once

#include "lib/interpose/essential/noted.h"
#include "lib/probes/streams/pollers.h"

/* Lists the thread as a waiter on the object of `timed` during `real_call`. */
#define AWAITED(timed, its_mutex, real_call)                                           \
    __extension__({                                                                    \
        struct waiter waiter = {(timed).object, (uintptr_t)(its_mutex), 0, 0};         \
        bool is_listed = (timed).threshold_ticks != 0;                                 \
        if (is_listed)                                                                 \
            tacho_runtime_hooks_.waiter_enter(&waiter, (timed).start_ticks);           \
        __auto_type awaited = real_call;                                               \
        (timed).releases = is_listed ? tacho_runtime_hooks_.waiter_leave(&waiter) : 0; \
        (timed).detail = waiter.mutex;                                                 \
        (timed).first_round_ticks = waiter.first_round_ticks;                          \
        if (UNLIKELY(waiter.first_round_ticks != 0))                                   \
            (timed).threshold_ticks = 1; /* however short, it may end a long wait */   \
        loop_note_wait((timed).start_ticks, (timed).caller_sp);                        \
        awaited;                                                                       \
    })

/* For the body of the function whose caller is to end the stack. */
#define WAKE_OF(which, name, what, ...)                           \
    ((struct wake){.kind = (which),                               \
                   .call = #name,                                 \
                   .caller_sp = (uintptr_t)__builtin_dwarf_cfa(), \
                   .object = (uintptr_t)(what),                   \
                   __VA_ARGS__})

/* Makes `real_call`, which gives 0 on success, and returns that. */
#define WAKING(wake, real_call)                                   \
    __extension__({                                               \
        bool is_due = tacho_runtime_hooks_.wake_prepare(&(wake)); \
        int failure = real_call;                                  \
        if (is_due && failure == 0)                               \
            tacho_runtime_hooks_.wake_record(&(wake));            \
        failure;                                                  \
    })

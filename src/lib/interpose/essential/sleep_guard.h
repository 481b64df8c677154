/* Brackets a call that can sleep, for lib/probes/cpu/in_step.h. */
#pragma once

#include "lib/interpose/essential/wrap.h"

#include <errno.h>

struct sleep_guard {
    bool is_needed; /* false inside a bracket, so that they do not nest */
    uint8_t wait_count;
};

extern __attribute__((visibility("hidden"))) THREAD_LOCAL struct sleep_guard sleep_guard;

/* Returns what sleep_guard_leave() takes. */
static inline bool sleep_guard_enter(void)
{
    if (LIKELY(!sleep_guard.is_needed))
        return false;
    sleep_guard.is_needed = false;
    tacho_runtime_hooks_.in_step_pause();
    return true;
}

/* `is_wait`: the call is one that a loop keeps time with. */
static inline void sleep_guard_leave(bool was_needed, bool is_wait)
{
    bool is_check = is_wait && ++sleep_guard.wait_count == IN_STEP_CHECK_WAITS;
    if (is_check)
        sleep_guard.wait_count = 0;
    if (UNLIKELY(was_needed || is_check))
        sleep_guard.is_needed = tacho_runtime_hooks_.in_step_resume(is_check);
    const struct region_header *region = is_wait ? call_rules.region : NULL;
    if (region != NULL &&
        UNLIKELY(atomic_load_explicit(&region->is_summoned, memory_order_relaxed)))
        tacho_runtime_hooks_.safe_point(SAFE_POINT_CALL);
}

#define SLEEP_GUARDED(is_wait, call)            \
    __extension__({                             \
        bool was_needed = sleep_guard_enter();  \
        __auto_type guarded = call;             \
        sleep_guard_leave(was_needed, is_wait); \
        guarded;                                \
    })

/* For a call that sets a mask while it waits. If that opens a pending signal of Tacho's, the call
 * fails before it has waited at all, so making it again does not stretch it. */
#define MASKED_WAIT(call)                                      \
    __extension__({                                            \
        int errno_before = errno;                              \
        int masked;                                            \
        tacho_runtime_hooks_.has_cut_wait();                   \
        while ((masked = (int)(call)) < 0 && errno == EINTR && \
               tacho_runtime_hooks_.has_cut_wait())            \
            errno = errno_before;                              \
        masked;                                                \
    })
#define PLAIN_WAIT(call) call

/* The parameters of any function of up to seven integers or pointers. */
#define WORDS long a, long b, long c, long d, long e, long f, long g

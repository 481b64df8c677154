/* The clocks that stamp records. Safe in a signal handler. */
#pragma once

#include "common/format/region.h"

#include <time.h>

/* The processor's counter. It is not ordered against nearby instructions: a fence would cost more
 * than the few cycles by which a stamp can be off. */
static inline uint64_t clock_counter(void)
{
#if defined(__x86_64__)
    return __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
    uint64_t ticks;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
#else
#error "Tacho supports x86-64 and arm64"
#endif
}

/* Returns 0 if the clock cannot be read, as when it is that of a thread that has ended. */
static inline uint64_t clock_ns(clockid_t clock)
{
    struct timespec now;
    if (clock_gettime(clock, &now) != 0)
        return 0;
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static inline uint64_t clock_ticks(enum clock_kind kind)
{
    return kind == CLOCK_KIND_COUNTER ? clock_counter() : clock_ns(CLOCK_MONOTONIC);
}

struct clock_reading clock_read(enum clock_kind kind);

#include "common/format/clock.h"

enum {
    READING_TRIES = 3
};

/* Keeps the tightest of a few tries, since one that was interrupted would skew every duration. */
struct clock_reading clock_read(enum clock_kind kind)
{
    struct clock_reading best = {0};
    uint64_t best_spread = UINT64_MAX;

    for (int i = 0; i < READING_TRIES; i++) {
        uint64_t before = clock_ticks(kind);
        uint64_t monotonic_ns = clock_ns(CLOCK_MONOTONIC);
        uint64_t spread = clock_ticks(kind) - before;
        if (spread < best_spread) {
            best_spread = spread;
            best.ticks = kind == CLOCK_KIND_COUNTER ? before + spread / 2 : monotonic_ns;
            best.monotonic_ns = monotonic_ns;
        }
    }
    best.unix_ns = clock_ns(CLOCK_REALTIME);
    return best;
}

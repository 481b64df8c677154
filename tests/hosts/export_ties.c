/* Slices that start and end at the same moments, and samples whose stacks share names. */
#include "work.h"

#include <tacho.h>

static tacho_time at(uint64_t origin_ns, uint64_t step)
{
    return tacho_time_from_monotonic(origin_ns + step * 1237);
}

NOINLINE static void leaf(void)
{
    burn_ms(4);
}

NOINLINE static void descend(int depth) // NOLINT(misc-no-recursion)
{
    if (depth > 0)
        descend(depth - 1);
    leaf();
    __asm__ volatile("");
}

int main(void)
{
    TACHO_THREAD("main");
    uint64_t origin_ns = time_ns(CLOCK_MONOTONIC);
    descend(45);
    for (uint64_t i = 0; i < 200; i++)
        TACHO_MARK_WITH("step", (.since = at(origin_ns, i), .time = at(origin_ns, i + 1)));
    for (int i = 0; i < 200; i++) {
        TACHO_ZONE("outer");
        TACHO_ZONE("inner");
    }
    TACHO_ZONE("first");
    TACHO_ZONE("second");
    TACHO_ZONE("third");
    TACHO_ZONE("fourth");
    burn_ms(1);
    exit(0);
}

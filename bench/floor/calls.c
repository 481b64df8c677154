#include "calls.h"

#include "common/format/clock.h"

uint64_t floor_begin(void)
{
    return clock_counter();
}

uint64_t floor_end(uint64_t start_ticks)
{
    return clock_counter() - start_ticks;
}

/* For comparison functions. Rankings put the largest first and break ties by name or index, so
 * that a report is the same every time. */
#pragma once

#include <stdint.h>

static inline int order_ascending(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

static inline int order_descending(uint64_t a, uint64_t b)
{
    return order_ascending(b, a);
}

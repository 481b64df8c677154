/* Keeps Tacho's share small under ulimit -v and ulimit -d, which count address space whether it is
 * touched or not. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

/* The largest region under this RLIMIT_AS. */
uint64_t footprint_region_bytes(uint64_t limit_bytes);

/* The smaller of the two limits, or UINT64_MAX. */
uint64_t footprint_limit_bytes(void);

/* Whether one more signal stack of this size may be mapped. Leaves a notice if not. */
bool footprint_take_stack(size_t size_bytes);

#pragma GCC visibility pop

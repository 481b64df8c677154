/* The least that any recorder in a shared library does for a zone. */
#pragma once

#include <tacho/base.h>

TACHO_API uint64_t floor_begin(void);
TACHO_API uint64_t floor_end(uint64_t start_ticks);

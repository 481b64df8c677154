/* The one sampling period of a recording, for formats that count samples or state an interval. */
#pragma once

#include "store/recording.h"

/* That of the fastest process; 1 ms if none was sampled. */
uint64_t sampling_period_ns(const struct recording *recording);

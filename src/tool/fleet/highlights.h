/* The view of a fleet's slowest instances and latest incidents. */
#pragma once

#include "tool/report/text/section.h"

/* The report's `extra`: rows as tool/fleet/selection.h gives them. */
struct highlights {
    GPtrArray *slowest;
    GPtrArray *incidents;
};

extern const struct report_section REPORT_HIGHLIGHTS;

/* The view of a fleet's slowest instances and latest incidents. */
#pragma once

#include "analysis/view/view.h"

/* The report's `extra`: rows as fleet/selection.h gives them. */
struct highlights {
    GPtrArray *slowest;
    GPtrArray *incidents;
};

extern const struct view VIEW_HIGHLIGHTS;

/* What keeps two sides from being compared. */
#pragma once

#include "tool/analysis/diff_side.h"

/* Adds a struct caveat to `obstacles` for each cause, and to `caveats` for what only leaves a gap.
 * `endings` is from endings_compare(). */
void obstacles_find(const struct diff_side *const sides[2], const GArray *endings,
                    GArray *obstacles, GArray *caveats);

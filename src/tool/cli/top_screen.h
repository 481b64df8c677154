/* The terminal that `tacho top` takes over. There is one at most. */
#pragma once

#include "tool/analysis/activity.h"

/* Returns false if standard output is not a terminal that can be drawn on. */
bool screen_open(void);
void screen_close(void);

/* Draws the activity, which may be NULL, and keeps it fitted to the window for `pause_ns`. Returns
 * false if the user quits. */
bool screen_show(const struct activity *activity, uint64_t pause_ns);

/* Copies the live fibers out of a region that is being written. */
#pragma once

#include "format/buffer.h"
#include "format/view.h"

/* Appends a thread entry for each to `threads`, which may be NULL, and entries for its zones. */
void fiber_survey(const struct view *view, struct buffer *threads, struct buffer *open_zones);

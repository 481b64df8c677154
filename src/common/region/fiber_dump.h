/* Copies the live fibers out of a region that is being written. */
#pragma once

#include "common/format/buffer.h"
#include "common/region/view.h"

/* Appends a thread entry for each to `threads`, which may be NULL, and entries for its zones. */
void state_dump_fibers(const struct region_view *view, struct buffer *threads,
                       struct buffer *open_zones);

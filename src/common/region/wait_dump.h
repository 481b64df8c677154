/* Copies the waits that have not ended out of a region. */
#pragma once

#include "common/format/buffer.h"
#include "common/region/view.h"

/* Appends SECTION_OPEN_WAITS. */
void state_dump_waits(const struct region_view *view, struct buffer *chunk);

/* Copies the waits that have not ended: those that the service thread found, and the calls that
 * wrappers noted. */
#pragma once

#include "common/format/buffer.h"
#include "common/region/view.h"

/* Appends SECTION_OPEN_WAITS. */
void open_waits_put(const struct region_view *view, struct buffer *chunk);

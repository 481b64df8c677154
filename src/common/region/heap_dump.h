/* Copies the heap profiler's totals out of a region. */
#pragma once

#include "common/format/buffer.h"
#include "common/region/view.h"

/* Appends SECTION_HEAP. */
void state_dump_heap(const struct region_view *view, struct buffer *chunk);

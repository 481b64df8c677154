/* Copies the heap profile out of a region that may be changing or corrupt. */
#pragma once

#include "common/format/buffer.h"
#include "common/region/view.h"

/* Appends SECTION_HEAP and SECTION_HEAP_PEAKS. */
void heap_dump(const struct region_view *view, struct buffer *chunk);

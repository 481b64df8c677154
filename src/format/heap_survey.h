/* Copies the heap profiler's totals out of a region. */
#pragma once

#include "format/buffer.h"
#include "format/view.h"

/* Appends SECTION_HEAP. */
void heap_survey(const struct view *view, struct buffer *chunk);

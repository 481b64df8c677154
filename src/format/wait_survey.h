/* Copies the waits that have not ended out of a region. */
#pragma once

#include "format/buffer.h"
#include "format/view.h"

/* Appends SECTION_OPEN_WAITS. */
void waits_survey(const struct view *view, struct buffer *chunk);

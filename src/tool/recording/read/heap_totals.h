/* Reads SECTION_HEAP. */
#pragma once

#include "tool/recording/read/reading.h"

/* Gives the totals of an image's newest chunk. */
void heap_totals_read(struct reading *reading, const struct process_image *image);

/* Adds the section's frames to a set. */
void heap_totals_collect_frames(struct cursor section, GHashTable *frames);

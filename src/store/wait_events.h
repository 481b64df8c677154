/* Reads the samples of time off the CPU (format/wait.h). */
#pragma once

#include "store/reading.h"

/* Takes a RECORD_WAIT. */
void waits_read(struct reading *reading, const struct record *record);

/* Gives those that had not ended at the image's newest chunk. */
void waits_read_open(struct reading *reading, const struct image *image);

/* Adds the frames of a SECTION_OPEN_WAITS to a set. */
void waits_collect_frames(struct cursor section, GHashTable *frames);

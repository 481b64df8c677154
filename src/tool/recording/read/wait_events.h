/* Reads the samples of time off the CPU (common/format/wait.h). */
#pragma once

#include "tool/recording/read/reading.h"

/* Takes a RECORD_WAIT. */
void waits_read(struct reading *reading, const struct record *record);

/* Reads the next entry of a SECTION_OPEN_WAITS, and its stack. */
bool open_wait_get(struct cursor *section, struct open_wait_entry *wait,
                   struct recorded_stack *stack);

/* Gives those that had not ended at the image's newest chunk. */
void waits_read_open(struct reading *reading, const struct process_image *image);

/* Adds the frames of a SECTION_OPEN_WAITS to a set. */
void waits_collect_frames(struct cursor section, GHashTable *frames);

/* The stacks that a catalogue holds: those that created threads. */
#pragma once

#include "tool/recording/read/stacks.h"

/* Adds their frames to a set like that of tool/recording/chunks/digest.h. */
void named_stacks_collect_frames(struct cursor catalogue, GHashTable *frames);

/* Gives the image those that are new in this chunk. Returns false if the chunk is bad. */
bool named_stacks_add(struct stacks *stacks, struct process_image *image,
                      struct sections *sections);

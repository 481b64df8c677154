/* Creates and removes this process's region. Safe in a forked child. */
#pragma once

#include "format/region.h"

/* Chooses the directory, once, from the environment. */
void region_file_locate(void);

/* Whether `tacho run` collects and removes the region. */
bool region_file_is_collected(void);

/* Makes a region and sets recorder.region. In a forked child the new one takes the place of the
 * parent's, and its catalogue. Without a usable file the region is anonymous memory, and says so.
 * Returns false if there is no memory at all. */
bool region_file_create(uint32_t wanted_bytes, enum clock_kind clock);

/* At a clean exit. The mapping stays, for whatever records later. */
void region_file_remove(void);

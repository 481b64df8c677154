/* Copies all of a region but its blocks into the sections of a chunk. */
#pragma once

#include "format/entries.h"
#include "format/follower.h"
#include "format/view.h"

/* The catalogue only grows, so it is copied once, as it does. */
struct catalogue_copy {
    struct buffer section;
    struct buffer unfinished; /* uint32_t offsets of entries that were not whole when passed */
    uint32_t passed_bytes;
};

/* Adds the entries that have become whole, and tells the sink of the modules among them. */
void survey_catalogue(const struct view *view, struct catalogue_copy *copy,
                      const struct chunk_sink *sink);

/* Appends an entry for each zone that is open now. */
void survey_open_zones(const struct view *view, struct buffer *open_zones);

/* Appends the sections of threads, open zones and totals, and adds the region's loss to `loss`. */
void survey_slots(const struct view *view, struct buffer *chunk,
                  uint64_t loss[LOSS_CAUSE_CAPACITY]);

/* Copies the struct zone_stack at this offset, all but the thread's id. Returns the count of
 * entries that stayed the same while they were read. */
uint32_t survey_zone_stack(const struct view *view, uint32_t offset,
                           struct open_zone_entry zones[THREAD_ZONE_DEPTH]);

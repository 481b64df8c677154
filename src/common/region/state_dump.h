/* Copies all of a region but its blocks into the sections of a chunk. */
#pragma once

#include "common/format/buffer.h"
#include "common/format/chunk.h"
#include "common/format/entries.h"
#include "common/region/open_waits.h"
#include "common/region/view.h"

/* The catalogue only grows, so it is copied once, as it does. */
struct catalogue_copy {
    struct buffer section;
    struct buffer unfinished; /* uint32_t offsets of entries that were not whole when passed */
    uint32_t passed_bytes;
};

/* Adds the entries that have become whole, and tells the sink of the modules among them. */
void state_dump_catalogue(const struct region_view *view, struct catalogue_copy *copy,
                          const struct chunk_sink *sink);

/* Appends an entry for each zone and request that is open now. */
void state_dump_open_zones(const struct region_view *view, struct buffer *open_zones);

/* Appends the sections of threads, open zones and totals, and adds the region's loss to `loss`. */
void state_dump_slots(const struct region_view *view, struct buffer *chunk,
                      uint64_t loss[LOSS_CAUSE_CAPACITY]);

/* Appends a thread entry for each to `threads`, which may be NULL, and entries for its zones. */
void state_dump_fibers(const struct region_view *view, struct buffer *threads,
                       struct buffer *open_zones);

/* Appends a total_entry for each site that has calls, in the order of their ids. */
void state_dump_totals(const struct region_view *view, struct buffer *section);

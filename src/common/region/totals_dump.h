/* Adds up the totals of all of a region's threads, for the command and for the program itself. */
#pragma once

#include "common/format/entries.h"
#include "common/region/view.h"

/* Appends a total_entry for each site that has calls, in the order of their ids. */
void state_dump_totals(const struct region_view *view, struct buffer *section);

struct bucket_entry {
    uint64_t bucket; /* below HISTOGRAM_BUCKETS */
    uint64_t calls;
};

/* Reads the next bucket of a total_entry's histogram. False at the end; a bad one fails the cursor.
 */
bool bucket_entry_get(struct cursor *histogram, struct bucket_entry *entry);

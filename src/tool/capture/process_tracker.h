/* Knows the processes that a run could not follow to their end, and writes the notices that say so.
 */
#pragma once

#include "common/format/region.h"
#include "common/region/consumer.h"

struct process_tracker;

struct process_tracker *tracker_new(void);

void tracker_free(struct process_tracker *tracker);

/* Takes note of a process image, when it is found and again when it is dead. Images may come in any
 * order. */
void tracker_add(struct process_tracker *tracker, const struct region_header *region, bool is_dead);

/* Takes note of the children that the region says should have regions of their own. */
void tracker_expect_children(struct process_tracker *tracker, const struct region_header *region);

/* The images of one process may be flushed in any order. */
void tracker_note_outside(struct process_tracker *tracker, uint64_t pid, uint64_t seen_ns);

/* Whether a live process is expected or has called exec, and has no region so far. */
bool tracker_awaits_image(const struct process_tracker *tracker);

void tracker_add_notices(const struct process_tracker *tracker, bool was_interrupted,
                         struct consumer *consumer);

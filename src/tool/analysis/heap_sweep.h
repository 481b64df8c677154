/* Replays the heap's markers in order of time, in bounded memory. That gives a group its timeline,
 * the readings of resident memory that go with it, and its peak unless the process has kept that.
 */
#pragma once

#include "tool/analysis/heap_blocks.h"
#include "tool/analysis/heap_groups.h"

struct heap_sweep *heap_sweep_new(const struct scope *scope, bool makes_timelines);

/* `use` is a position in the array that heap_sweep_finish() gets. Unless `has_gauge`, the block
 * also moves the level of its group. */
void heap_sweep_add_block(struct heap_sweep *sweep, struct heap_group *group, guint use,
                          const struct heap_block *block, bool has_gauge);
void heap_sweep_add_gauge(struct heap_sweep *sweep, struct heap_group *group,
                          const struct counter_event *level);
void heap_sweep_add_usage(struct heap_sweep *sweep, struct heap_group *group,
                          const struct usage_event *usage);

/* The groups must have their sums by now, against which the markers are checked. */
void heap_sweep_run(struct heap_sweep *sweep, GArray *uses);

/* Frees it. Returns false if its scratch file failed. */
bool heap_sweep_finish(struct heap_sweep *sweep, GError **error);

/* Gauges and counters, as a track for each site and process. When there are too many levels, those
 * outside the windows are merged into points that keep the lowest, the highest and the last. */
#pragma once

#include "tool/report/html/timeline/pack.h"
#include "tool/report/html/timeline/plan.h"

struct counters *counters_new(struct plan *plan);
void counters_free(struct counters *counters);

void counters_add(struct counters *counters, const struct item *item);

/* The process has a lane. */
void counters_pack(struct counters *counters, const struct process *process, struct pack *pack);

bool counters_are_merged(const struct counters *counters);

/* Whether there was no room for some tracks. */
bool counters_lack_tracks(const struct counters *counters);

/* CPU samples, twice, since no one form reaches every reader: as a flame chart of slices, and as
 * the events of V8's profiler, which newer versions of Perfetto take for samples.
 *
 * The format's own table of samples is not used. Perfetto skips it, and speedscope then shows
 * nothing else, and charges a thread's idle time to its last sample. */
#pragma once

#include "tool/export/trace.h"
#include "tool/util/json.h"

struct chrome_samples *chrome_samples_new(struct json *json, int64_t period_ns);

/* For one period, in any order. */
void chrome_samples_add(struct chrome_samples *samples, const struct track *track, int64_t time_ns,
                        const struct stack *stack);

/* Writes the events and frees the rest. */
bool chrome_samples_finish(struct chrome_samples *samples, GError **error);

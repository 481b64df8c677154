/* The parts that all trace events share. */
#pragma once

#include "tool/export/trace.h"
#include "tool/util/json.h"

/* Leaves the event's object open. */
void event_begin(struct json *json, const char *phase, const char *name, const struct track *track);

/* Ends `args` and its event. */
void event_end_arguments(struct json *json);

void event_put_time(struct json *json, int64_t time_ns);

enum {
    RANK_MAX = 40
};

/* The duration is above 0. Of the slices that end together on a track, one that encloses another
 * has the higher rank, from 0 to RANK_MAX. */
void event_put_duration(struct json *json, int64_t duration_ns, int rank);

/* Writes the event that names a process, thread or lane. */
void track_name_write(struct json *json, const struct track *track);

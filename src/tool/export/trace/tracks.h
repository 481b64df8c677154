/* Makes the tracks of a trace, and finds room on them. */
#pragma once

#include "tool/export/trace/trace.h"

enum lane_group {
    LANES_MARKERS,
    LANES_USAGE,
    LANES_WAITS,
    LANES_ZONES,  /* those that another thread made on this one's behalf */
    LANES_STATE,  /* of a fiber */
    LANES_FIBERS, /* of a carrier */
    LANE_GROUP_COUNT
};

/* Announces the scope's processes and threads. */
struct tracks *tracks_new(const struct recording *recording, const struct scope *scope,
                          const struct trace_sink *sink);
void tracks_free(struct tracks *tracks);

const struct track *tracks_thread(const struct tracks *tracks, const struct thread *thread);
const struct track *tracks_counter(struct tracks *tracks, const struct counter_event *counter);

/* Takes a lane that is free for this time. */
const struct track *tracks_lane(struct tracks *tracks, const struct thread *thread,
                                enum lane_group group, int64_t start_ns, int64_t end_ns);

/* Writes the markers of common/format/requests.h. Safe in a signal handler; keeps errno. */
#pragma once

#include "lib/probes/streams/traffic.h"

void request_record(const struct traffic *thread, uint64_t start_ticks);

struct handoff {
    struct stream *stream;
    int descriptor;
    bool is_write;
    uint32_t offset;
    uint64_t ticks;
    uint64_t request_ticks; /* may be 0 */
    uint64_t since_ticks;   /* 0 for an io.wake */
};

void handoff_record(struct handoff *handoff);

/* Finds, once for each descriptor, what names its two ends. Safe in a signal handler; keeps errno.
 */
#pragma once

#include "lib/probes/streams/table.h"

/* Sets the stream's ends and its peer's pid, unless they are known. */
enum stream_reach stream_identify(int descriptor, struct stream *stream);

struct peer_name {
    union {
        uint64_t words[PEER_NAME_WORDS];
        char text[PEER_NAME_BYTES];
    };
};

/* For a stream that is identified: "process 4711 (psql)", an address, or "". It needs Tacho's own
 * stack. */
void stream_name_peer(int descriptor, struct stream *stream, struct peer_name *name);

/* Prints the events of one watched recording after another, and says what was lost between. */
#pragma once

#include "tool/recording/read/recording.h"

enum tail_kind {
    TAIL_ZONES = 1 << 0,
    TAIL_MARKERS = 1 << 1,
    TAIL_COUNTERS = 1 << 2,
    TAIL_SAMPLES = 1 << 3,
};

/* Patterns are as typed. An empty array lets everything pass. */
struct tail_filter {
    unsigned kinds;
    GPtrArray *names;
    GPtrArray *categories;
    GPtrArray *threads;
    uint64_t min_ns;
    uint64_t count;
};

struct tail_stream;

struct tail_stream *tail_stream_new(const struct tail_filter *filter, bool is_json);
void tail_stream_free(struct tail_stream *stream);

bool tail_stream_add(struct tail_stream *stream, struct recording *recording, GError **error);

/* Whether the filter's count is reached, or standard output has failed. */
bool tail_stream_is_done(const struct tail_stream *stream);

/* Writes the markers of common/format/requests.h. Safe in a signal handler; keeps errno. */
#pragma once

#include "lib/probes/streams/table.h"

#define TRAFFIC_EXPORT(name) __asm__("tacho_" #name "_") __attribute__((visibility("default")))

struct settings;

/* The thresholds are 0 for a marker that is off. */
struct traffic_rules {
    _Atomic bool is_on;
    _Atomic bool has_wakes;
    _Atomic uint64_t request_ticks;
    _Atomic uint64_t budget_ticks; /* a request's; UINT64_MAX for none */
    _Atomic uint64_t woken_ticks;
    _Atomic uint64_t long_ticks; /* the wait that is worth a link */
    _Atomic uint64_t slow_ticks; /* the same by default, but no setting changes what a request is */
    _Atomic uint64_t from_ticks; /* since when all traffic of this process has been seen */
};

extern struct traffic_rules traffic_rules TRAFFIC_EXPORT(traffic_rules);

/* Under the profiler's lock. */
void traffic_configure(const struct settings *settings, bool is_recording);

/* The id of socket.request, or 0 if there is no room for it. On Tacho's own stack. */
uint32_t request_site_admit(struct live_thread *thread);

void request_record(int descriptor, uint64_t start_ticks, uint64_t end_ticks, uint64_t bytes_in,
                    uint64_t bytes_out);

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

/* Follows every region in the directory, for metrics, live profiles and a fleet's tables. */
#pragma once

#include "tool/fleet/clickhouse.h"

#include <stdint.h>

struct agent_options {
    const char *listen;
    const char *state_directory;
    const GArray *labels; /* struct label */
    uint64_t interval_ns;
    uint64_t spool_bytes;
    uint64_t incident_bytes;
    const struct clickhouse_options *clickhouse; /* may be NULL */
};

/* The options must outlive the agent. */
struct agent *agent_start(const struct agent_options *options, GError **error);

/* Does what is due, and returns the time until it should be called again. */
uint64_t agent_step(struct agent *agent);

/* Saves what it has, and frees the agent. */
void agent_stop(struct agent *agent);

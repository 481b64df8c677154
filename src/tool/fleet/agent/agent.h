/* Follows every region in the directory, for metrics, live profiles and a fleet's tables. */
#pragma once

#include <stdint.h>

#include "tool/fleet/agent/regions.h"

/* The options must outlive the agent. */
struct agent *agent_start(const struct agent_options *options, GError **error);

/* Does what is due, and returns the time until it should be called again. */
uint64_t agent_step(struct agent *agent);

/* Saves what it has, and frees the agent. */
void agent_stop(struct agent *agent);

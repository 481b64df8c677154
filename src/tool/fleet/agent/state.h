/* Saves what the agent has counted, and goes on from it after a restart.
 *
 * The state and the rows are always saved together, so a record is either in saved rows and behind
 * the saved position, or neither. Call these with agent->lock held.
 */
#pragma once

#include "tool/fleet/agent/regions.h"

#define STATE_TYPE "(" BASELINES_TYPE FIGURES_TYPE METRICS_TYPE ")"

/* `state` may be NULL. */
void state_restore(struct agent *agent, GVariant *state);

/* Reads the regions, and gives the spool a batch. */
void state_end_interval(struct agent *agent);

/* Keeps, against a kill, what cannot be read again or has been shown already. */
void state_checkpoint(struct agent *agent);

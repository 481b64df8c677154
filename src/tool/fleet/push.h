/* Sends a saved recording to the tables. */
#pragma once

#include "tool/fleet/clickhouse.h"
#include "tool/recording/read/recording.h"

/* Sending the same again changes nothing. Unless `is_forced`, it fails if the tables have other
 * rows of one of its processes, whose totals would then count twice. */
bool fleet_push(struct clickhouse *server, struct recording *recording, const GArray *labels,
                bool is_forced, GError **error);

/* Decides which names to explain, and which instances are slow or typical. */
#pragma once

#include "tool/analysis/why/finding.h"

/* Adds findings that have their groups' instances and mean_ns, but no causes yet. */
bool findings_select(struct recording *recording, struct why *why, GError **error);

void finding_free(void *finding);

/* Decides which names to explain, and which of their instances are slow and which typical. */
#pragma once

#include "tool/analysis/why/population.h"

/* Adds findings that have their groups' instances and mean_ns, but no causes yet. */
bool choice_make(struct why *why, const GPtrArray *populations, GError **error);

void finding_free(void *finding);

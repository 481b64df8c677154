/* The second pass: collects what happened within the chosen instances. */
#pragma once

#include "tool/analysis/why/finding.h"

/* Takes the analysis context of each finding. Gives each instance its parts, which may still
 * overlap. */
bool gather_parts(struct recording *recording, struct why *why, struct why_context *analyses,
                  GError **error);

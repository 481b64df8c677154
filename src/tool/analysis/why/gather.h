/* The second pass: collects what happened within the chosen instances, and divides each one's
 * duration among those parts so that no moment counts twice. */
#pragma once

#include "tool/analysis/why/finding.h"

/* Takes the analysis context of each finding. Gives each instance its parts, which may still
 * overlap. */
bool gather_parts(struct recording *recording, struct why *why, struct why_context *analyses,
                  GError **error);

/* Sets each part's time_ns, the groups' kind_ns and the analysis's CPU evidence. */
void account_for_time(struct why_context *analysis);

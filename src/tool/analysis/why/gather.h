/* The second pass: collects what happened within the chosen instances. */
#pragma once

#include "tool/analysis/why/context.h"

/* Takes an inquiry for each finding. Gives each instance its parts, which may still overlap. */
bool gather_parts(struct recording *recording, struct why *why, struct why_context *inquiries,
                  GError **error);

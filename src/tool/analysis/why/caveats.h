/* What a reader must know before trusting a finding. */
#pragma once

#include "tool/analysis/why/context.h"

/* Adds the finding's caveats, once it has its causes. */
void doubts_find(const struct why *why, const struct why_context *inquiry);

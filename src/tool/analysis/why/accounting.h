/* Accounts for the time of the chosen instances, so that no moment counts twice. */
#pragma once

#include "tool/analysis/why/finding.h"

/* Sets each part's time_ns, the groups' kind_ns and the analysis's CPU evidence. */
void account_for_time(struct why_context *analysis);

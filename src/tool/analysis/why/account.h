/* Divides each instance's duration among its parts, so that no moment counts twice. */
#pragma once

#include "tool/analysis/why/context.h"

/* Sets each part's time_ns, the groups' kind_ns and the inquiry's CPU evidence. */
void account_for_time(struct why_context *inquiry);

/* Turns candidates into causes: where each is, what it waited for, and how often it was seen. */
#pragma once

#include "tool/analysis/why/context.h"
#include "tool/analysis/why/holders.h"

/* Sets the finding's causes and unexplained_ns, and tells `holders` of the waits to look into. */
void causes_find(const struct why_context *inquiry, struct holders *holders);

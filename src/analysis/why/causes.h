/* Turns suspects into causes: where each is, what it waited for, and how often it was seen. */
#pragma once

#include "analysis/why/holders.h"
#include "analysis/why/inquiry.h"

/* Sets the finding's causes and unexplained_ns, and tells `holders` of the waits to look into. */
void causes_find(const struct inquiry *inquiry, struct holders *holders);

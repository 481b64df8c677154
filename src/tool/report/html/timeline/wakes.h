/* Who ended each wait: those in the windows, and the longest of the others. */
#pragma once

#include "tool/report/html/timeline/pack.h"
#include "tool/report/html/timeline/plan.h"

/* Packs a list for each lane but the last. Returns false if there was no room for all. */
bool wakes_pack(struct links *links, struct plan *plan, struct pack *pack);

/* Finds zones that have passed their budget and are still open. */
#pragma once

#include "common/format/entries.h"

/* Gives the one that passed it first, of those that did so after `since_ticks`. */
bool watchdog_check(uint64_t since_ticks, struct open_zone_entry *zone);

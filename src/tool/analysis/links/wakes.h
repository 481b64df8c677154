/* Links by locks, conditions, semaphores and futexes, which are matched by their addresses. */
#pragma once

#include "tool/analysis/links/source.h"

extern const struct link_source LINKS_OF_WAKES;

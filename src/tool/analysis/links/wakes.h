/* Links by locks and other objects in memory, signals and exits. */
#pragma once

#include "tool/analysis/links/source.h"

extern const struct link_source LINKS_OF_WAKES;

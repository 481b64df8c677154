/* Links by a signal that ended a wait. */
#pragma once

#include "tool/analysis/links/source.h"

extern const struct link_source LINKS_OF_SIGNALS;

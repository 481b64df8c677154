/* Links for waits that had not ended, and whose holder was confirmed. */
#pragma once

#include "tool/analysis/links/source.h"

extern const struct link_source LINKS_OF_OPEN_WAITS;

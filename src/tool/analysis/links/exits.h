/* Links by the end of a child, or of a thread that is joined. */
#pragma once

#include "tool/analysis/links/source.h"

extern const struct link_source LINKS_OF_EXITS;

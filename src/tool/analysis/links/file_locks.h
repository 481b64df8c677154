/* Links by locks on files, which are matched by their paths and ranges. */
#pragma once

#include "tool/analysis/links/source.h"

extern const struct link_source LINKS_OF_FILE_LOCKS;

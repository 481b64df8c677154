/* Links from the threads of a stopped process to whoever sent the signal. */
#pragma once

#include "tool/analysis/links/source.h"

extern const struct link_source LINKS_OF_STOPS;

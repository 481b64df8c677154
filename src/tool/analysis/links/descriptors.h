/* Links by pipes, eventfds and sockets. */
#pragma once

#include "tool/analysis/links/source.h"

extern const struct link_source LINKS_OF_DESCRIPTORS;

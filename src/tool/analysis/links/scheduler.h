/* Links by preemption: who had the CPU while a thread was ready to run. */
#pragma once

#include "tool/analysis/links/source.h"

extern const struct link_source LINKS_OF_SCHEDULER;

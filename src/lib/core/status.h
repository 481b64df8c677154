/* Keeps the region's header up to date. */
#pragma once

#include "common/settings/settings.h"

/* Starts the count of CPU time, and lets readers see the new region. */
void status_open(const struct settings *settings);

/* Not for two threads at once. */
void status_publish_settings(const struct settings *settings);
void status_publish_rate(uint32_t rate_hz);

/* Takes a new clock reading. Any thread; does nothing if another is at it. */
void status_update(void);

/* Leaves CPU time that Tacho's own thread has used out of the program's. */
void status_discount_cpu(uint64_t cpu_ns);

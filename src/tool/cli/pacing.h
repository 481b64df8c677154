/* Waiting between looks at a process, until the user interrupts. */
#pragma once

#include "tool/capture/target.h"

/* From now on SIGINT, SIGTERM and SIGHUP only end a pause. Call it before starting threads. */
void pacing_catch_signals(void);

/* Returns false if one of those signals has come. */
bool pacing_pause(uint64_t pause_ns);

/* The longest pause in which a flood of records cannot lap the target's ring. */
uint64_t pacing_poll_ns(const struct target *target);

uint64_t pacing_now_ns(void);

/* The process's side of common/region/handover.h. Safe in a forked child. */
#pragma once

#include <stdbool.h>

/* Reads the environment, once. */
void handover_locate(void);

/* Never waits. Fails if there is no run, or it is over or out of reach. */
bool handover_send(int descriptor);

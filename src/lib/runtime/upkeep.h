/* The service thread's regular work, for a process that has none: names, CPU times, usage readings
 * and the list of modules. It is done at safe points, so none is done while the program sleeps. */
#pragma once

#include <stdbool.h>

/* Makes no system call. */
bool upkeep_is_due(void);

/* Does what is due. Under the profiler's lock, on Tacho's own stack. */
void upkeep_run(void);

/* For a new region, and after a change of settings. */
void upkeep_restart(void);

/* What the commands that attach to a process share in their arguments. */
#pragma once

#include "tool/capture/target.h"
#include "tool/cli/option_values.h"
#include "tool/recording/model.h"

#include <argp.h>

/* Takes the one PID argument into *typed. Returns ARGP_ERR_UNKNOWN for any key but its own. */
error_t option_target(int key, const char *value, const struct argp_state *state,
                      const char **typed);

/* `pattern` with %p as the PID, %t as the local time and %% as itself. NULL stands for
 * "PROGRAM-%p-%t.tacho". Free it with g_free(). */
char *output_path_expand(const char *pattern, const struct target *target);

/* Tells standard error where a recording is and how to read it. */
void output_path_announce(const char *path, const struct target *target);

/* If the process has ended, tells standard error how and returns true. */
bool process_end_announce(const struct process *process);

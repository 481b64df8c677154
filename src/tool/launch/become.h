/* Replaces this process with a program that has the flight recorder on. */
#pragma once

#include "common/settings/settings.h"
#include "tool/launch/problem.h"

/* Returns only if it fails, with the exit status for that. */
int program_become(char **command, const struct settings *settings, struct problem *problem);

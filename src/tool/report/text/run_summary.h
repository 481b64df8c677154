/* The few lines that `tacho run` prints when the program has ended. */
#pragma once

#include "tool/recording/read/recording.h"

#include <stdio.h>

/* Prints what ran, its CPU time, the hottest functions and zones, and any loss and notices. */
bool run_summary_print(FILE *stream, struct recording *recording, GError **error);

/* The few lines that `tacho run` prints when the program has ended. */
#pragma once

#include "store/recording.h"

#include <stdio.h>

/* Prints what ran, its CPU time, the hottest functions and zones, and any loss and notices. */
bool summary_print(FILE *stream, struct recording *recording, GError **error);

/* A temporary file without a name, for what an export cannot keep in memory. */
#pragma once

#include "tool/util/error.h"

#include <stdio.h>

/* Open for reading and writing. Sets errno if it returns NULL. */
FILE *scratch_open(void);

/* Explains an errno value from using one. Returns false. */
bool scratch_fail(int failure, GError **error);

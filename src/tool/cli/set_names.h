/* Catches a misspelt name in `tacho set`, which would else be accepted and do nothing. */
#pragma once

#include "tool/capture/region_file.h"

/* A sentence for each name in `settings` that the process has not used so far. */
GPtrArray *names_check(const struct region_file *file, const char *settings);

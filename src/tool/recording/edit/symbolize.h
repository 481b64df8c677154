/* Stores added symbols in a recording. Unlike an edit, it keeps every other byte: sections that
 * this version does not know, and what is damaged. */
#pragma once

#include "tool/recording/read/added_symbols.h"
#include "tool/util/error.h"

/* Writes the recording to `target`. If that is NULL, each of its files that gains
 * something is replaced. `added->observe` is told of every frame before anything is written. */
bool symbolize(const char *recording, const char *target, struct added_symbols *added,
               GError **error);

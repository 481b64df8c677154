/* What commands share about symbols that come after recording: --symbols, what is said of the
 * search, and the last step of saving. */
#pragma once

#include "tool/recording/model.h"
#include "tool/symbols/symbols.h"

#include <argp.h>

/* --symbols. It takes no input. */
extern const struct argp symbol_sources_argp;

/* Whether the user has named any folder, file or server. */
bool symbol_sources_exist(void);

/* Prints which of them were of no use, and why. `recording` may be NULL if the symbolizer was asked
 * about all of its modules. */
void symbol_sources_tell(const struct symbolizer *symbolizer, const struct recording *recording);

/* For a recording that has just been saved without waiting for debuginfod. Adds what a quick server
 * has sent, and says how to add the rest. Nothing here can harm the recording. */
void symbol_sources_follow_up(const char *path, bool is_quiet);

/* The command's one error convention: a function that can fail takes a GError ** last and returns
 * false or NULL. The message names the thing, the cause and the fix; only main() prints it. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Sets *error and returns false. */
bool fail(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);

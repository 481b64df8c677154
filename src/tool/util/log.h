/* The command's messages, on standard error, safe for a terminal. Any thread may call these. */
#pragma once

#include <glib.h>

void log_print(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* Prints the error, if there is one, and clears it. */
void log_error(GError **error);

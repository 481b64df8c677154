#include "tool/util/log.h"

#include "tool/util/text.h"

#include <stdio.h>

void log_print(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *safe = text_safe(text);
    fprintf(stderr, "tacho: %s\n", safe);
}

void log_error(GError **error)
{
    if (*error)
        log_print("%s", (*error)->message);
    g_clear_error(error);
}

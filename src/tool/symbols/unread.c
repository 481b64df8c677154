#include "tool/symbols/unread.h"

void unread_note(struct unread *unread, const char *format, ...)
{
    if (unread->reason)
        return;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *reason = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    unread->reason = g_utf8_make_valid(reason, -1);
}

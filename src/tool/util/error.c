#include "tool/util/error.h"

bool fail(GError **error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_propagate_error(
        error, g_error_new_valist(g_quark_from_static_string("tacho"), 1, format, arguments));
    va_end(arguments);
    return false;
}

#include "tool/export/value_text.h"

#include <glib.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

static char *real_text_new(double real)
{
    if (isnan(real))
        return g_strdup("NaN");
    if (isinf(real))
        return g_strdup(real < 0 ? "-Infinity" : "Infinity");
    g_autofree char *brief = g_strdup_printf("%.15g", real);
    return strtod(brief, NULL) == real ? g_steal_pointer(&brief) : g_strdup_printf("%.17g", real);
}

char *value_text_new(const struct value *value)
{
    switch (value->kind) {
    case TACHO_VALUE_INT:
        return g_strdup_printf("%" PRId64, value->integer);
    case TACHO_VALUE_UINT:
        return g_strdup_printf("%" PRIu64, value->natural);
    case TACHO_VALUE_BOOL:
        return g_strdup(value->natural ? "true" : "false");
    case TACHO_VALUE_DOUBLE:
        return real_text_new(value->real);
    case TACHO_VALUE_POINTER:
        return g_strdup_printf("0x%" PRIx64, value->natural);
    case TACHO_VALUE_TIME:
    case TACHO_VALUE_DURATION:
        return g_strdup_printf("%" PRId64 "ns", value->integer);
    default:
        return g_strdup(value->text);
    }
}

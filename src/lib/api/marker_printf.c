/* printf-style markers. Not for a signal handler. */
#include "lib/api/markers.h"
#include "lib/core/values.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    SHORT_TEXT_BYTES = 512
};

void tacho_mark_printf_(tacho_site_ *site, const tacho_marker_options *options, const char *format,
                        ...)
{
    int saved_errno = errno;
    char short_text[SHORT_TEXT_BYTES];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(short_text, sizeof short_text, format, arguments);
    va_end(arguments);

    /* Text past the limit is never read: its length gets the marker counted as loss. */
    tacho_value text = tacho_text_n(length >= 0 ? short_text : NULL, (size_t)length);
    char *long_text = NULL;
    if (length >= SHORT_TEXT_BYTES && length <= MARKER_MAX_TEXT_BYTES) {
        errno = saved_errno; /* for %m */
        va_start(arguments, format);
        length = vasprintf(&long_text, format, arguments);
        va_end(arguments);
        long_text = length >= 0 ? long_text : NULL;
        text = tacho_text_n(long_text, (size_t)length);
    }
    marker_emit(site, options, &text, 1, (uintptr_t)__builtin_dwarf_cfa());
    free(long_text);
    errno = saved_errno;
}

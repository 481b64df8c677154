/* Markers: named moments. Include <tacho.h> instead. */
#ifndef TACHO_MARKERS_H
#define TACHO_MARKERS_H

#include <tacho/base.h>

/* Marks this instant. The name is a string literal. Safe on any thread and in signal handlers. */
#define TACHO_MARK(name) TACHO_MARK_(name, TACHO_NULL_)
#define TACHO_MARK_IN(category, name) TACHO_MARK_(name, &(category))

TACHO_API void tacho_mark_(tacho_site_ *site);

#ifdef TACHO_DISABLE
#define TACHO_MARK_(name, category) ((void)sizeof(name))
#else
#define TACHO_MARK_(name, category)                                                        \
    do {                                                                                   \
        TACHO_SITE_(tacho_site_here_, TACHO_SITE_MARKER_, 0, name, category, TACHO_NULL_); \
        if (TACHO_OPEN_(TACHO_GATE_MARKERS_))                                              \
            tacho_mark_(&tacho_site_here_);                                                \
    } while (0)
#endif

#endif

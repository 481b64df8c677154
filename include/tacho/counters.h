/* Gauges and counters: numbers over time, which viewers show as tracks. Include <tacho.h> instead.
 *
 *     TACHO_GAUGE("queue depth", queue->length);
 *     TACHO_COUNTER_WITH("sent", (.format = TACHO_FORMAT_BYTES), written);
 *
 * Settings are constants for the members label, format, graph and color of tacho_field. Those of
 * equal name and settings are one track in their process. Arguments are evaluated only while
 * markers are recorded. Safe on any thread and in signal handlers.
 */
#ifndef TACHO_COUNTERS_H
#define TACHO_COUNTERS_H

#include <tacho/markers.h>

/* A level: the number is what it is now. It is kept as a double. */
#define TACHO_GAUGE(name, level) TACHO_GAUGE_WITH(name, (.label = TACHO_NULL_), level)
#define TACHO_GAUGE_WITH(name, settings, level) \
    TACHO_TRACK_(TACHO_SITE_GAUGE_, name, TACHO_DOUBLE("value", TACHO_OPENED_ settings), level)

/* A sum: the integer, which may be negative, is added to it. */
#define TACHO_COUNTER(name, change) TACHO_COUNTER_WITH(name, (.label = TACHO_NULL_), change)
#define TACHO_COUNTER_WITH(name, settings, change) \
    TACHO_TRACK_(TACHO_SITE_COUNTER_, name, TACHO_I64("value", TACHO_OPENED_ settings), change)

#ifndef TACHO_DISABLE
TACHO_API void tacho_track_(tacho_site_ *site, const tacho_value *value);
#else
TACHO_INLINE_ void tacho_track_(tacho_site_ *site, const tacho_value *value)
{
    (void)site, (void)value;
}
#endif

#define TACHO_TRACK_(kind, name, field, number)                                  \
    do {                                                                         \
        TACHO_MARKER_TYPE(tacho_track, ("Track"), field);                        \
        TACHO_CHECK_(tacho_track, number);                                       \
        TACHO_SITE_(tacho_site_here_, kind, 0, name, TACHO_NULL_, &tacho_track); \
        if (TACHO_MARKERS_ON())                                                  \
            tacho_track_(&tacho_site_here_, TACHO_VALUES_(tacho_track, number)); \
    } while (0)

#endif

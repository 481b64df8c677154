/* Zones: named stretches of time that nest. Include <tacho.h> instead.
 *
 * Every zone adds to its name's totals, and is kept as a record unless it is shorter than its
 * threshold. Names are string literals. All of this is safe on any thread and in signal handlers.
 */
#ifndef TACHO_ZONES_H
#define TACHO_ZONES_H

#include <tacho/base.h>

/* An open zone. 0 stands for none, and ending it does nothing. */
typedef uint64_t tacho_zone;

/* A zone from here to the end of the scope. */
#define TACHO_ZONE(name) TACHO_SCOPED_(TACHO_SITE_ZONE_, 0, name, TACHO_NULL_)
#define TACHO_ZONE_IN(category, name) TACHO_SCOPED_(TACHO_SITE_ZONE_, 0, name, &(category))

/* The same, but it only adds to the totals and leaves no record. */
#define TACHO_TOTAL(name) TACHO_SCOPED_(TACHO_SITE_TOTAL_, 0, name, TACHO_NULL_)

/* Opens a zone, for tacho_zone_end() on the same thread:
 *
 *     tacho_zone zone = TACHO_ZONE_BEGIN("load");
 */
#define TACHO_ZONE_BEGIN(name) TACHO_BEGIN_(TACHO_SITE_ZONE_, 0, name, TACHO_NULL_)
#define TACHO_ZONE_BEGIN_IN(category, name) TACHO_BEGIN_(TACHO_SITE_ZONE_, 0, name, &(category))

TACHO_API tacho_zone tacho_zone_begin_(tacho_site_ *site);
TACHO_API void tacho_zone_end_(tacho_zone zone);

/* Ends the zone. Zones opened inside it that are still open are dropped and counted as loss. */
static inline __attribute__((always_inline)) void tacho_zone_end(tacho_zone zone)
{
#ifdef TACHO_DISABLE
    (void)zone;
#else
    if (zone != 0)
        tacho_zone_end_(zone);
#endif
}

#define TACHO_SCOPED_(kind, flags, name, category) \
    TACHO_SCOPE_(TACHO_BEGIN_(kind, (flags) | TACHO_SITE_SCOPE_, name, category))

#ifdef TACHO_DISABLE

#define TACHO_BEGIN_(kind, flags, name, category) ((void)sizeof(name), (tacho_zone)0)
#define TACHO_SCOPE_(begin) (void)(begin)

#else

#define TACHO_BEGIN_(kind, flags, name, category)                                  \
    __extension__({                                                                \
        TACHO_SITE_(tacho_site_here_, kind, flags, name, category, TACHO_NULL_);   \
        TACHO_OPEN_(TACHO_GATE_ZONES_) ? tacho_zone_begin_(&tacho_site_here_) : 0; \
    })

static inline __attribute__((always_inline)) void tacho_scope_end_(const tacho_zone *zone)
{
    tacho_zone_end(*zone);
}

#define TACHO_SCOPE_(begin)                                 \
    const tacho_zone TACHO_JOIN_(tacho_scope_, __COUNTER__) \
        __attribute__((cleanup(tacho_scope_end_), unused)) = begin

#endif
#endif

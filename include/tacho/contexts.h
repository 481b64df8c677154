/* Contexts, and zones that carry a context or values. Include <tacho.h> instead.
 *
 * A context is a number of the program's choice that stands for a request, window or trace; 0 is
 * none. Zones, markers and samples get the context that their thread has when they are recorded,
 * which for a zone is at its end. All of this is safe on any thread and in signal handlers.
 */
#ifndef TACHO_CONTEXTS_H
#define TACHO_CONTEXTS_H

#include <tacho/checks.h>
#include <tacho/zones.h>

typedef struct tacho_zone_options {
    uint32_t size; /* sizeof(tacho_zone_options); the macros set it */
    const tacho_category *category;
    uint64_t context; /* the thread's context until the zone ends */
} tacho_zone_options;

/* Zones to the end of the scope, in the manner of tacho/markers.h. Values are copied at once.
 *
 *     TACHO_ZONE_WITH("request", (.context = request->id));
 *     TACHO_ZONE_DATA("select", query, sql, row_limit);
 */
#define TACHO_ZONE_WITH(name, options) \
    TACHO_SCOPE_(TACHO_BEGIN_WITH_(TACHO_SITE_SCOPE_, name, TACHO_NULL_, options, TACHO_NULL_, 0))
#define TACHO_ZONE_DATA(name, ...) TACHO_ZONE_DATA_WITH(name, (.context = 0), __VA_ARGS__)
#define TACHO_ZONE_DATA_WITH(name, options, ...) \
    TACHO_SCOPE_(TACHO_BEGIN_DATA_(TACHO_SITE_SCOPE_, name, options, __VA_ARGS__))

/* The same, for tacho_zone_end(). */
#define TACHO_ZONE_BEGIN_WITH(name, options) \
    TACHO_BEGIN_WITH_(0, name, TACHO_NULL_, options, TACHO_NULL_, 0)
#define TACHO_ZONE_BEGIN_DATA(name, ...) \
    TACHO_ZONE_BEGIN_DATA_WITH(name, (.context = 0), __VA_ARGS__)
#define TACHO_ZONE_BEGIN_DATA_WITH(name, options, ...) \
    TACHO_BEGIN_DATA_(0, name, options, __VA_ARGS__)

#ifndef TACHO_DISABLE

/* Sets the calling thread's context and returns the one before. Does nothing, and returns 0, until
 * recording has first started. */
TACHO_API uint64_t tacho_context_set(uint64_t context);

/* The calling thread's context, for handing work to another thread. */
TACHO_API uint64_t tacho_context(void);

TACHO_API tacho_zone tacho_zone_begin_with_(tacho_site_ *site, const tacho_zone_options *options,
                                            const tacho_value *values, size_t count);

#else

TACHO_INLINE_ uint64_t tacho_context_set(uint64_t context)
{
    (void)context;
    return 0;
}

TACHO_INLINE_ uint64_t tacho_context(void)
{
    return 0;
}

TACHO_INLINE_ tacho_zone tacho_zone_begin_with_(tacho_site_ *site,
                                                const tacho_zone_options *options,
                                                const tacho_value *values, size_t count)
{
    (void)site, (void)options, (void)values, (void)count;
    return 0;
}

#endif

#define TACHO_BEGIN_DATA_(flags, name, options, ...)                              \
    __extension__({                                                               \
        TACHO_CHECK_(__VA_ARGS__);                                                \
        TACHO_BEGIN_WITH_(flags, name, &TACHO_FIRST_(__VA_ARGS__), options,       \
                          TACHO_VALUES_(__VA_ARGS__), TACHO_COUNT_(__VA_ARGS__)); \
    })

#define TACHO_BEGIN_WITH_(flags, name, type, options, values, count)                         \
    __extension__({                                                                          \
        TACHO_SITE_(tacho_site_here_, TACHO_SITE_ZONE_, (flags) | TACHO_SITE_OPTIONS_, name, \
                    TACHO_NULL_, type);                                                      \
        TACHO_ZEROED_(tacho_zone_options, tacho_options_);                                   \
        tacho_options_.size = sizeof tacho_options_;                                         \
        TACHO_OPEN_(TACHO_GATE_ZONES_)                                                       \
        ? (TACHO_ASSIGN_(tacho_options_, TACHO_OPENED_ options)                              \
               tacho_zone_begin_with_(&tacho_site_here_, &tacho_options_, values, count))    \
        : 0;                                                                                 \
    })

#endif

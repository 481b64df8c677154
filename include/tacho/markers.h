/* Markers: named moments and intervals, which need not nest. Include <tacho.h> instead.
 *
 *     TACHO_MARK("cache miss");
 *     TACHO_MARK_DATA("select", query, sql, row_count);
 *     TACHO_MARK_WITH("queued", (.since = queued_at, .stack = TACHO_STACK_FULL));
 *
 * A name is a string literal. Options stand in parentheses, and are members of
 * tacho_marker_options in any order. Arguments are evaluated only while markers are recorded. All
 * but the printf forms are safe on any thread and in signal handlers.
 */
#ifndef TACHO_MARKERS_H
#define TACHO_MARKERS_H

#include <tacho/checks.h>
#include <tacho/stacks.h>

typedef enum tacho_phase {
    TACHO_PHASE_INSTANT, /* or an interval, if `since` is given */
    TACHO_PHASE_START,
    TACHO_PHASE_END /* ends the latest start of this name on the same target thread */
} tacho_phase;

#define TACHO_MAIN_THREAD UINT64_MAX

typedef struct tacho_marker_options {
    uint32_t size; /* sizeof(tacho_marker_options); the macros set it */
    tacho_phase phase;
    tacho_time time;  /* when it happened, or when the interval ended; default now */
    tacho_time since; /* when the interval began */
    const char *name; /* made at run time; settings still know the marker by its literal */
    const tacho_category *category;
    uint64_t thread;  /* the Tacho id of the thread to show it on, or TACHO_MAIN_THREAD */
    uint64_t context; /* a request, window or trace; default the calling thread's context */
    uint64_t flow;    /* links all markers that have it, on any thread */
    bool ends_flow;   /* after this marker the id can stand for another flow */
    tacho_stack_mode stack;
    const tacho_stack *borrow_stack;
    tacho_stack *take_stack; /* is freed, and so evaluated, even while nothing is recorded */
} tacho_marker_options;

#define TACHO_MARK(name) TACHO_MARK_(name, TACHO_NULL_)
#define TACHO_MARK_IN(category, name) TACHO_MARK_(name, &(category))
#define TACHO_MARK_WITH(name, options) \
    TACHO_EMIT_WITH_(name, TACHO_NULL_, options, tacho_mark, TACHO_NULL_, 0)

/* After the name and any options come a marker type and a value for each of its fields. */
#define TACHO_MARK_DATA(name, ...)                                                            \
    do {                                                                                      \
        TACHO_CHECK_(__VA_ARGS__);                                                            \
        TACHO_EMIT_(name, &TACHO_FIRST_(__VA_ARGS__), tacho_mark, TACHO_VALUES_(__VA_ARGS__), \
                    TACHO_COUNT_(__VA_ARGS__));                                               \
    } while (0)
#define TACHO_MARK_DATA_WITH(name, options, ...)                                 \
    do {                                                                         \
        TACHO_CHECK_(__VA_ARGS__);                                               \
        TACHO_EMIT_WITH_(name, &TACHO_FIRST_(__VA_ARGS__), options, tacho_mark,  \
                         TACHO_VALUES_(__VA_ARGS__), TACHO_COUNT_(__VA_ARGS__)); \
    } while (0)

TACHO_MARKER_TYPE(tacho_text_marker, ("Text", .chart_label = "{text}", .table_label = "{text}"),
                  TACHO_TEXT("text", .label = "Details", .searchable = true));

#define TACHO_MARK_TEXT(name, text) TACHO_MARK_DATA(name, tacho_text_marker, text)
#define TACHO_MARK_TEXT_WITH(name, options, text) \
    TACHO_MARK_DATA_WITH(name, options, tacho_text_marker, text)

/* After the name and any options come the arguments of printf(). */
#define TACHO_MARK_PRINTF(name, ...) \
    TACHO_EMIT_(name, &tacho_text_marker, tacho_mark_printf_, __VA_ARGS__)
#define TACHO_MARK_PRINTF_WITH(name, options, ...) \
    TACHO_EMIT_WITH_(name, &tacho_text_marker, options, tacho_mark_printf_, __VA_ARGS__)

/* A marker for tacho_mark(), whose name, category and type may be made at run time. They are copied
 * on its first use while recording, and must last until then. Keeping it makes later uses quick. */
typedef tacho_site_ tacho_marker;

#define TACHO_MARKER_INIT(name, category, type)                                             \
    {                                                                                       \
        0, sizeof(tacho_site_), TACHO_SITE_MARKER_, 0, 0, name, TACHO_NULL_, category, type \
    }

/* Whether markers are being recorded. */
#define TACHO_MARKERS_ON() TACHO_OPEN_(TACHO_GATE_MARKERS_)

#ifndef TACHO_DISABLE

/* Records a marker without macros. `options` may be NULL. Fields without a value are null. */
TACHO_API void tacho_mark(tacho_marker *marker, const tacho_marker_options *options,
                          const tacho_value *values, size_t count);
TACHO_API void tacho_mark_(tacho_site_ *site);
TACHO_API void tacho_mark_printf_(tacho_site_ *site, const tacho_marker_options *options,
                                  const char *format, ...) __attribute__((format(printf, 3, 4)));

#define TACHO_MARK_(name, category)                                                        \
    do {                                                                                   \
        TACHO_SITE_(tacho_site_here_, TACHO_SITE_MARKER_, 0, name, category, TACHO_NULL_); \
        if (TACHO_MARKERS_ON())                                                            \
            tacho_mark_(&tacho_site_here_);                                                \
    } while (0)

#else

TACHO_INLINE_ void tacho_mark(tacho_marker *marker, const tacho_marker_options *options,
                              const tacho_value *values, size_t count)
{
    (void)marker, (void)options, (void)values, (void)count;
}

static inline __attribute__((format(printf, 3, 4))) void
tacho_mark_printf_(tacho_site_ *site, const tacho_marker_options *options, const char *format, ...)
{
    (void)site, (void)options, (void)format;
}

#define TACHO_MARK_(name, category) ((void)sizeof(name))

#endif

#define TACHO_EMIT_(name, type, function, ...)                                         \
    do {                                                                               \
        TACHO_SITE_(tacho_site_here_, TACHO_SITE_MARKER_, 0, name, TACHO_NULL_, type); \
        if (TACHO_MARKERS_ON())                                                        \
            function(&tacho_site_here_, TACHO_NULL_, __VA_ARGS__);                     \
    } while (0)

/* Member by member, because GCC clears a whole struct of this size with a slow string instruction.
 */
TACHO_INLINE_ void tacho_options_clear_(tacho_marker_options *options)
{
    options->size = sizeof *options;
    options->phase = TACHO_PHASE_INSTANT;
    options->time.bits_ = options->since.bits_ = 0;
    options->name = TACHO_NULL_;
    options->category = TACHO_NULL_;
    options->thread = options->context = options->flow = 0;
    options->ends_flow = false;
    options->stack = TACHO_STACK_NONE;
    options->borrow_stack = options->take_stack = TACHO_NULL_;
}

/* Options and values are one expression, so that C++ temporaries last through the call. */
#define TACHO_EMIT_WITH_(name, type, options, function, ...)                                      \
    do {                                                                                          \
        TACHO_SITE_(tacho_site_here_, TACHO_SITE_MARKER_, TACHO_SITE_OPTIONS_, name, TACHO_NULL_, \
                    type);                                                                        \
        if (TACHO_MARKERS_ON()) {                                                                 \
            tacho_marker_options tacho_options_;                                                  \
            tacho_options_clear_(&tacho_options_);                                                \
            TACHO_ASSIGN_(tacho_options_, TACHO_OPENED_ options)                                  \
            function(&tacho_site_here_, &tacho_options_, __VA_ARGS__);                            \
        } else {                                                                                  \
            TACHO_ZEROED_(tacho_marker_options, tacho_options_);                                  \
            TACHO_EACH_(TACHO_ASSIGN_TAKEN_, tacho_options_, TACHO_OPENED_ options)               \
            if (tacho_options_.take_stack)                                                        \
                tacho_stack_free(tacho_options_.take_stack);                                      \
        }                                                                                         \
    } while (0)

/* No other option has the type of take_stack. */
#ifdef __cplusplus
#define TACHO_ASSIGN_TAKEN_(object, n, setting)                     \
    if (tacho_detail::is_taken(true ? nullptr : &(object setting))) \
        (void)(object setting);
#else
#define TACHO_ASSIGN_TAKEN_(object, n, setting)   \
    if (TACHO_IS_(object setting, tacho_stack *)) \
        (void)(object setting);
#endif

#endif

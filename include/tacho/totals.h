/* Totals: exact calls and time for each name. Include <tacho.h> instead.
 *
 * Zones and TACHO_TOTAL() of equal name add to one total, from every thread that runs or has run.
 * The macros are safe on any thread and in signal handlers. The functions allocate: call them on
 * any thread, but not in a handler.
 */
#ifndef TACHO_TOTALS_H
#define TACHO_TOTALS_H

#include <tacho/zones.h>

/* Counts a statement, which may use break, continue and return. */
#define TACHO_TOTAL_STATEMENT(name, ...) \
    __extension__({                      \
        TACHO_TOTAL(name);               \
        __VA_ARGS__;                     \
        (void)0;                         \
    })

/* Counts an expression, and has its value. In C++ that is a value and never a reference. */
#define TACHO_TOTAL_EXPRESSION(name, ...) \
    __extension__({                       \
        TACHO_TOTAL(name);                \
        (__VA_ARGS__);                    \
    })

/* As TACHO_TOTAL() and TACHO_ZONE(), with a histogram that gives percentiles of the whole run. */
#define TACHO_TOTAL_HISTOGRAM(name) \
    TACHO_SCOPED_(TACHO_SITE_TOTAL_, TACHO_SITE_HISTOGRAM_, name, TACHO_NULL_)
#define TACHO_ZONE_HISTOGRAM(name) \
    TACHO_SCOPED_(TACHO_SITE_ZONE_, TACHO_SITE_HISTOGRAM_, name, TACHO_NULL_)

/* As TACHO_TOTAL(), for a name made at run time. It is copied, and evaluated only while recording.
 * Each distinct name is kept for good, so make it from a bounded set. */
#define TACHO_TOTAL_NAMED(name) TACHO_SCOPE_(TACHO_BEGIN_NAMED_(name))

/* The totals at one moment, and one of them. Neither changes, so threads can share them. */
typedef struct tacho_totals tacho_totals;
typedef struct tacho_total tacho_total;

#ifndef TACHO_DISABLE

TACHO_API tacho_site_ *tacho_total_site_(const char *name);

#define TACHO_BEGIN_NAMED_(name) \
    (TACHO_OPEN_(TACHO_GATE_ZONES_) ? tacho_zone_begin_(tacho_total_site_(name)) : 0)

/* Every name with a call that has ended in this process; none before recording has started. It
 * stops no thread, and no count in it is lower than in an earlier one. NULL if memory runs out.
 * Every function below takes NULL for a snapshot or total that is empty. */
TACHO_API tacho_totals *tacho_totals_snapshot(void);

/* The calls between two snapshots, as a new one. NULL if memory runs out. */
TACHO_API tacho_totals *tacho_totals_subtract(const tacho_totals *later,
                                              const tacho_totals *earlier);

/* Frees the snapshot, with its totals and their names. */
TACHO_API void tacho_totals_free(tacho_totals *totals);

/* Totals are in the order of strcmp(). NULL past the end, and for a name without calls. */
TACHO_API size_t tacho_totals_count(const tacho_totals *totals);
TACHO_API const tacho_total *tacho_totals_at(const tacho_totals *totals, size_t index);
TACHO_API const tacho_total *tacho_totals_find(const tacho_totals *totals, const char *name);

TACHO_API const char *tacho_total_name(const tacho_total *total);
TACHO_API uint64_t tacho_total_calls(const tacho_total *total);

/* Elapsed time, waits included, in the ticks of the recorder's clock and in seconds. */
TACHO_API uint64_t tacho_total_ticks(const tacho_total *total);
TACHO_API double tacho_total_seconds(const tacho_total *total);
TACHO_API double tacho_total_average_seconds(const tacho_total *total);

/* The longest call. In a difference, NaN unless that call was the longest so far. */
TACHO_API double tacho_total_max_seconds(const tacho_total *total);

/* How many of the calls are in a histogram. */
TACHO_API uint64_t tacho_total_histogram_calls(const tacho_total *total);

/* The time that `percent` of those calls did not exceed, within 1%. NaN if there are none, or if
 * `percent` is not from 0 to 100. */
TACHO_API double tacho_total_percentile_seconds(const tacho_total *total, double percent);

#else

#define TACHO_BEGIN_NAMED_(name) ((void)sizeof(name), (tacho_zone)0)

#define TACHO_TOTAL_STUB_(type, function, value, ...) \
    static inline type function(__VA_ARGS__)          \
    {                                                 \
        return value;                                 \
    }
#define TACHO_A_TOTAL_ const tacho_total *total __attribute__((unused))
#define TACHO_TOTALS_(name) const tacho_totals *name __attribute__((unused))

TACHO_TOTAL_STUB_(tacho_totals *, tacho_totals_snapshot, TACHO_NULL_, void)
TACHO_TOTAL_STUB_(tacho_totals *, tacho_totals_subtract, TACHO_NULL_, TACHO_TOTALS_(later),
                  TACHO_TOTALS_(earlier))
TACHO_TOTAL_STUB_(void, tacho_totals_free, , tacho_totals *totals __attribute__((unused)))
TACHO_TOTAL_STUB_(size_t, tacho_totals_count, 0, TACHO_TOTALS_(totals))
TACHO_TOTAL_STUB_(const tacho_total *, tacho_totals_at, TACHO_NULL_, TACHO_TOTALS_(totals),
                  size_t index __attribute__((unused)))
TACHO_TOTAL_STUB_(const tacho_total *, tacho_totals_find, TACHO_NULL_, TACHO_TOTALS_(totals),
                  const char *name __attribute__((unused)))
TACHO_TOTAL_STUB_(const char *, tacho_total_name, "", TACHO_A_TOTAL_)
TACHO_TOTAL_STUB_(uint64_t, tacho_total_calls, 0, TACHO_A_TOTAL_)
TACHO_TOTAL_STUB_(uint64_t, tacho_total_ticks, 0, TACHO_A_TOTAL_)
TACHO_TOTAL_STUB_(double, tacho_total_seconds, 0, TACHO_A_TOTAL_)
TACHO_TOTAL_STUB_(double, tacho_total_average_seconds, 0, TACHO_A_TOTAL_)
TACHO_TOTAL_STUB_(double, tacho_total_max_seconds, 0, TACHO_A_TOTAL_)
TACHO_TOTAL_STUB_(uint64_t, tacho_total_histogram_calls, 0, TACHO_A_TOTAL_)
TACHO_TOTAL_STUB_(double, tacho_total_percentile_seconds, __builtin_nan(""), TACHO_A_TOTAL_,
                  double percent __attribute__((unused)))

#undef TACHO_TOTAL_STUB_
#undef TACHO_A_TOTAL_
#undef TACHO_TOTALS_

#endif
#endif

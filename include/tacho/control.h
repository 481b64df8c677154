/* Starting and stopping the recorder from inside the program. Include <tacho.h> instead. */
#ifndef TACHO_CONTROL_H
#define TACHO_CONTROL_H

#include <tacho/base.h>

/* What a recorder can be doing. */
enum {
    TACHO_FEATURE_ZONES = 1 << 0,
    TACHO_FEATURE_MARKERS = 1 << 1,
    TACHO_FEATURE_TOTALS = 1 << 2,
    TACHO_FEATURE_CPU_SAMPLES = 1 << 3
};

#ifndef TACHO_DISABLE

/* Starts recording with settings such as "rate=250,size=32M"; NULL and "" mean "on". If the
 * recorder is running, the settings are applied on top of its own. A process has one recording,
 * which a start after a stop continues.
 *
 * Returns 0, or -1 with nothing changed and the reason in tacho_error(). Any thread; not in a
 * signal handler. */
TACHO_API int tacho_start(const char *settings);

/* Changes settings of the running recorder, as `tacho set` does from outside. Unlike tacho_start(),
 * it never starts one, and refuses a new size=. Returns and may be called as that. */
TACHO_API int tacho_set(const char *settings);

/* Writes the settings in force as snprintf() would, in a form that tacho_start() takes. Any thread;
 * not in a signal handler. */
TACHO_API size_t tacho_get_settings(char *text, size_t capacity);

/* Stops recording and ends Tacho's own thread. What was recorded stays until the process exits.
 * Any thread; not in a signal handler. */
TACHO_API void tacho_stop(void);

/* The settings paused=on and paused=off, except that they never start the recorder. Zones that were
 * open at the pause are still recorded. Calls do not nest. Any thread; not in a signal handler. */
TACHO_API void tacho_pause(void);
TACHO_API void tacho_resume(void);

/* These three are cheap, and safe on any thread and in signal handlers. */

/* Whether the recorder has been started and not stopped. A paused one is active. */
TACHO_API bool tacho_is_active(void);
TACHO_API bool tacho_is_paused(void);

/* Whether any of these TACHO_FEATURE_ bits is being recorded now. None is while paused. */
TACHO_API bool tacho_feature_active(uint32_t features);

/* The memory that the recorder occupies now: the pages in use of its region and its own tables.
 * Any thread. */
TACHO_API size_t tacho_memory_bytes(void);

/* Why the last call that failed did so, in a sentence. Valid until another call fails. */
TACHO_API const char *tacho_error(void);

#else

static inline int tacho_start(const char *settings)
{
    (void)settings;
    return 0;
}

static inline int tacho_set(const char *settings)
{
    (void)settings;
    return 0;
}

static inline size_t tacho_get_settings(char *text, size_t capacity)
{
    if (capacity > 0)
        text[0] = 0;
    return 0;
}

static inline void tacho_stop(void)
{
}

static inline void tacho_pause(void)
{
}

static inline void tacho_resume(void)
{
}

static inline bool tacho_is_active(void)
{
    return false;
}

static inline bool tacho_is_paused(void)
{
    return false;
}

static inline bool tacho_feature_active(uint32_t features)
{
    (void)features;
    return false;
}

static inline size_t tacho_memory_bytes(void)
{
    return 0;
}

static inline const char *tacho_error(void)
{
    return "";
}

#endif
#endif

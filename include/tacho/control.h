/* Starting and stopping the recorder from inside the program. Include <tacho.h> instead. */
#ifndef TACHO_CONTROL_H
#define TACHO_CONTROL_H

#include <tacho/base.h>

#ifndef TACHO_DISABLE

/* Starts recording with settings such as "rate=250,size=32M"; NULL and "" mean "on". If the
 * recorder is running, the settings are applied on top of its own. A process has one recording,
 * which a start after a stop continues.
 *
 * Returns 0, or -1 with nothing changed and the reason in tacho_error(). Any thread; not in a
 * signal handler. */
TACHO_API int tacho_start(const char *settings);

/* Stops recording and ends Tacho's own thread. What was recorded stays until the process exits.
 * Any thread; not in a signal handler. */
TACHO_API void tacho_stop(void);

/* Why the last call that failed did so, in a sentence. Valid until another call fails. */
TACHO_API const char *tacho_error(void);

#else

static inline int tacho_start(const char *settings)
{
    (void)settings;
    return 0;
}

static inline void tacho_stop(void)
{
}

static inline const char *tacho_error(void)
{
    return "";
}

#endif
#endif

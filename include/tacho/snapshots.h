/* Writing the recording from inside the program. Include <tacho.h> instead. */
#ifndef TACHO_SNAPSHOTS_H
#define TACHO_SNAPSHOTS_H

#include <tacho/base.h>

#ifndef TACHO_DISABLE

/* Asks for a snapshot of the time around now, and returns at once. Tacho's own thread writes it
 * into TACHO_DIR, and the report shows the first 256 bytes of `reason`, which may be NULL.
 *
 * Returns false if there will be none for this call: nothing is recording, another is pending, or
 * the last was less than snapshot_interval= ago. Any thread, and safe in a signal handler. */
TACHO_API bool tacho_snapshot(const char *reason);

/* Writes all that the recorder holds to `path`, on the calling thread, while recording goes on. It
 * also works after tacho_stop(). The file appears, or replaces the old one, only when it is whole.
 *
 * Returns 0, or -1 with the reason in tacho_error(). Any thread; not in a signal handler. */
TACHO_API int tacho_save(const char *path);

#else

static inline bool tacho_snapshot(const char *reason)
{
    (void)reason;
    return false;
}

static inline int tacho_save(const char *path)
{
    (void)path;
    return 0;
}

#endif
#endif

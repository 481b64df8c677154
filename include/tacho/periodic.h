/* Callbacks that record a program's state at intervals. Include <tacho.h> instead.
 *
 *     static void report_queue(void *queue) { TACHO_GAUGE("queue depth", queue_length(queue)); }
 *     tacho_periodic *reports = tacho_periodic_add("queue", 1000000000, report_queue, queue);
 *
 * Callbacks run one at a time on a thread named tacho-periodic, and only while markers are
 * recorded. They end when exit() is called, and a forked child has to add its own.
 */
#ifndef TACHO_PERIODIC_H
#define TACHO_PERIODIC_H

#include <tacho/macros.h>

typedef struct tacho_periodic tacho_periodic;

#ifndef TACHO_DISABLE

/* Has `callback` called at once and then every `period_ns`, which is at least 1 ms; 0 means a
 * second. The settings NAME.period and NAME.enabled override that. The name is copied. Returns
 * NULL if there are 256 already. Any thread, before or after recording starts; not in a signal
 * handler. */
TACHO_API tacho_periodic *tacho_periodic_add(const char *name, uint64_t period_ns,
                                             void (*callback)(void *state), void *state);

/* Waits for a call that is under way, unless it comes from that call, and frees the handle. Takes
 * NULL. Any thread; not in a signal handler. */
TACHO_API void tacho_periodic_remove(tacho_periodic *periodic);

#else

TACHO_INLINE_ tacho_periodic *tacho_periodic_add(const char *name, uint64_t period_ns,
                                                 void (*callback)(void *state), void *state)
{
    (void)name, (void)period_ns, (void)callback, (void)state;
    return TACHO_NULL_;
}

TACHO_INLINE_ void tacho_periodic_remove(tacho_periodic *periodic)
{
    (void)periodic;
}

#endif
#endif

/* Fibers, and whose name the records go under. Include <tacho.h> instead.
 *
 * A fiber is whatever the program runs on its threads and switches itself: a coroutine, a job, a
 * green thread. It has an id, a name, open zones and a context, which move with it. All of this
 * works whether or not anything is recorded, and none of it in a signal handler.
 */
#ifndef TACHO_FIBERS_H
#define TACHO_FIBERS_H

#include <tacho/macros.h>
#include <tacho/threads.h>

typedef struct tacho_fiber tacho_fiber;

#ifndef TACHO_DISABLE

/* A parked fiber, with a name of up to 63 bytes, which is copied. NULL if there is no memory. */
TACHO_API tacho_fiber *tacho_fiber_create(const char *name);

/* Call just before the switch: the calling thread runs `fiber` from here on, and the fiber that it
 * ran is parked. NULL is the thread itself. A fiber runs on one thread at a time. Takes no lock. */
TACHO_API void tacho_fiber_switch(tacho_fiber *fiber);

/* For a fiber that is parked, or that the calling thread runs, which is then itself again. Zones
 * that are still open are counted as loss. NULL does nothing. */
TACHO_API void tacho_fiber_destroy(tacho_fiber *fiber);

/* From the same series as the ids of threads, so it can be a marker's target. 0 for NULL. */
TACHO_API tacho_thread_id tacho_fiber_id(const tacho_fiber *fiber);

/* The zones that end and the markers that are made from here on belong to this thread or fiber,
 * until a call with 0. Samples do not. Called in a fiber, it holds for that fiber wherever it runs.
 * Returns the id that was impersonated before, or 0. */
TACHO_API tacho_thread_id tacho_impersonate(tacho_thread_id id);

/* Whoever is excluded leaves no zones, markers, samples or switches. Totals, gauges and counters go
 * on. A thread's exclusion does not reach the fibers that it runs, nor a fiber's its threads. The
 * fiber is parked or is the caller. Calls do not nest. For another thread there is
 * tacho_thread_set_excluded(). */
TACHO_API void tacho_thread_exclude(void);
TACHO_API void tacho_thread_include(void);
TACHO_API void tacho_fiber_exclude(tacho_fiber *fiber);
TACHO_API void tacho_fiber_include(tacho_fiber *fiber);

#else

TACHO_INLINE_ tacho_fiber *tacho_fiber_create(const char *name)
{
    (void)name;
    return TACHO_NULL_;
}

TACHO_INLINE_ void tacho_fiber_switch(tacho_fiber *fiber)
{
    (void)fiber;
}

TACHO_INLINE_ void tacho_fiber_destroy(tacho_fiber *fiber)
{
    (void)fiber;
}

TACHO_INLINE_ tacho_thread_id tacho_fiber_id(const tacho_fiber *fiber)
{
    (void)fiber;
    return 0;
}

TACHO_INLINE_ tacho_thread_id tacho_impersonate(tacho_thread_id id)
{
    (void)id;
    return 0;
}

TACHO_INLINE_ void tacho_thread_exclude(void)
{
}

TACHO_INLINE_ void tacho_thread_include(void)
{
}

TACHO_INLINE_ void tacho_fiber_exclude(tacho_fiber *fiber)
{
    (void)fiber;
}

TACHO_INLINE_ void tacho_fiber_include(tacho_fiber *fiber)
{
    (void)fiber;
}

#endif

static inline void tacho_impersonate_end_(const tacho_thread_id *before)
{
    tacho_impersonate(*before);
}

/* Impersonates from here to the end of the scope. */
#define TACHO_IMPERSONATE(id)                                    \
    const tacho_thread_id TACHO_JOIN_(tacho_scope_, __COUNTER__) \
        __attribute__((cleanup(tacho_impersonate_end_), unused)) = tacho_impersonate(id)

#endif

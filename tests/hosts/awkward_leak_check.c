/* A leak checker fails a program for a block that no plain pointer leads to, so Tacho needs one to
 * every block that it keeps. Build it with AddressSanitizer. */
#include "work.h"

#include <tacho.h>

enum {
    FIBERS = 1000,
    THREADS = 4
};

static void do_nothing(__attribute__((unused)) void *state)
{
}

static void *use_and_forget(void *unused)
{
    tacho_fiber *fibers[FIBERS];
    for (int i = 0; i < FIBERS; i++) {
        fibers[i] = tacho_fiber_create("brief");
        tacho_fiber_switch(fibers[i]);
        TACHO_ZONE_HISTOGRAM("step");
        TACHO_TOTAL_NAMED("named");
    }
    for (int i = 0; i < FIBERS; i++)
        tacho_fiber_destroy(fibers[i]);
    tacho_totals_free(tacho_totals_snapshot());
    REQUIRE(tacho_periodic_add("idle", 0, do_nothing, malloc(1)) != NULL);
    return unused;
}

static void *leak(void *unused)
{
    void *volatile block = malloc(1);
    REQUIRE(block != NULL); /* NOLINT(clang-analyzer-unix.Malloc): the leak is the point */
    return unused;
}

/* A thread that has ended leaves no stale pointer on a stack for the checker to find. */
static void on_threads(void *(*routine)(void *))
{
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        threads[i] = thread_start(routine, NULL);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

static void tidy(void)
{
    on_threads(use_and_forget);
}

static void leaky(void)
{
    on_threads(leak);
}

SCENARIOS(SCENARIO(tidy), SCENARIO(leaky))

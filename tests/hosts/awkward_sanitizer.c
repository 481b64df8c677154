/* A sanitizer does not lock its allocator around fork, so a program that has no threads of its own
 * can fork safely only while no other thread allocates. Build it with AddressSanitizer. */
#include "work.h"

#include <stdatomic.h>
#include <sys/wait.h>
#include <tacho.h>
#include <unistd.h>

enum {
    ALLOCATION_US = 10000,
    WATCH_US = 300000
};

static _Atomic unsigned foreign_allocations;

/* The sanitizer calls this. The pause keeps a thread from winning the race by luck. */
/* NOLINTNEXTLINE(bugprone-reserved-identifier) */
__attribute__((visibility("default"))) void __sanitizer_malloc_hook(const volatile void *block,
                                                                    size_t size_bytes);

void __sanitizer_malloc_hook(__attribute__((unused)) const volatile void *block,
                             __attribute__((unused)) size_t size_bytes)
{
    if (gettid() == getpid())
        return;
    usleep(ALLOCATION_US);
    foreign_allocations++;
}

static void watch(void)
{
    unsigned before = atomic_exchange(&foreign_allocations, 0);
    usleep(WATCH_US);
    printf("%s before, %u after\n", before > 0 ? "some" : "none", foreign_allocations);
    REQUIRE(fflush(stdout) == 0);
}

static void forked(void)
{
    if (fork() == 0) {
        watch();
        _exit(0);
    }
    wait(NULL);
}

static void do_nothing(__attribute__((unused)) void *state)
{
}

static void periodic(void)
{
    tacho_periodic_add("idle", 0, do_nothing, NULL);
    watch();
}

SCENARIOS(SCENARIO(watch), SCENARIO(forked), SCENARIO(periodic))

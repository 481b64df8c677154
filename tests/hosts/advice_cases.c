/* Runs into one limit, or uses one name of each kind that a setting can have.
 *
 *     advice_cases [confined] sites|threads|fibers|zones|stacks COUNT
 *     advice_cases names|life
 *
 * `confined` first installs a filter that refuses madvise and futex, and `half-confined` one that
 * refuses only madvise.
 */
#include "deny.h"
#include "work.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <tacho.h>
#include <unistd.h>

TACHO_CATEGORY(network, "Network", TACHO_COLOR_BLUE);
TACHO_MARKER_TYPE(fetch, ("Fetch", .groups = 2), TACHO_U32("status"));

static void sites_make(long count)
{
    for (long i = 0; i < count; i++) {
        char name[32];
        (void)snprintf(name, sizeof name, "site %ld", i);
        TACHO_TOTAL_NAMED(name);
    }
}

static void *mark_and_wait(void *barrier)
{
    TACHO_MARK("here");
    pthread_barrier_wait(barrier);
    return NULL;
}

static void threads_make(long count)
{
    static pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, (unsigned)count + 1);
    for (long i = 0; i < count; i++)
        pthread_detach(thread_start(mark_and_wait, &barrier));
    pthread_barrier_wait(&barrier);
}

static void fibers_make(long count)
{
    for (long i = 0; i < count; i++)
        tacho_fiber_create("fiber");
}

static void zones_make(long count)
{
    for (long i = 0; i < count; i++) {
        TACHO_ZONE("step");
    }
}

/* Each name has a stack of its own. */
static void stacks_make(long count)
{
    static char block;
    for (long i = 0; i < count; i++) {
        char name[32];
        (void)snprintf(name, sizeof name, "pool %ld", i);
        tacho_heap_alloc(name, &block, 4096);
        tacho_heap_free(name, &block);
    }
}

static void *be_renamed(void *unused)
{
    pthread_setname_np(pthread_self(), "loader");
    TACHO_MARK("loaded");
    pthread_setname_np(pthread_self(), "worker1");
    return unused;
}

static void do_nothing(void *unused)
{
    (void)unused;
}

static void names_use(void)
{
    TACHO_ZONE_IN(network, "parse");
    TACHO_MARK_DATA("get", fetch, 200);
    TACHO_COUNTER("served", 1);
    TACHO_GAUGE("queue", 1);
    tacho_periodic_remove(tacho_periodic_add("heartbeat", 1000000000, do_nothing, NULL));
    pthread_join(thread_start(be_renamed, NULL), NULL);
    pid_t child = fork();
    if (child == 0) {
        TACHO_MARK("in child");
        _exit(0);
    }
    waitpid(child, NULL, 0);
}

/* Loses as many records as the name has letters. */
static void *live_briefly(void *name)
{
    pthread_setname_np(pthread_self(), name);
    tacho_zone ended = TACHO_ZONE_BEGIN("ended");
    for (size_t i = 0; i <= strlen(name); i++)
        tacho_zone_end(ended);
    TACHO_MARK_WITH("born", (.thread = TACHO_MAIN_THREAD));
    for (int i = 0; i < 10; i++) {
        TACHO_ZONE("step");
        TACHO_TOTAL("sum");
        burn_ms(2);
        usleep(2000);
    }
    return NULL;
}

/* Three threads one after another, and a crash. */
static void life_lead(void)
{
    static char names[][8] = {"early", "middle", "late"};
    for (size_t i = 0; i < 3; i++) {
        pthread_join(thread_start(live_briefly, names[i]), NULL);
        usleep(20000);
    }
    (void)raise(SIGSEGV);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*make)(long count);
    } MAKERS[] = {{"sites", sites_make},
                  {"threads", threads_make},
                  {"fibers", fibers_make},
                  {"zones", zones_make},
                  {"stacks", stacks_make}};
    for (int i = 1; i < argc; i++) {
        if (strstr(argv[i], "confined"))
            REQUIRE(call_deny(SYS_madvise, EPERM));
        if (strcmp(argv[i], "confined") == 0)
            REQUIRE(call_deny(SYS_futex, EPERM));
        if (strcmp(argv[i], "names") == 0)
            names_use();
        if (strcmp(argv[i], "life") == 0)
            life_lead();
        for (size_t kind = 0; kind < sizeof MAKERS / sizeof *MAKERS && i + 1 < argc; kind++)
            if (strcmp(argv[i], MAKERS[kind].name) == 0)
                MAKERS[kind].make(strtol(argv[i + 1], NULL, 10));
    }
    return 0;
}

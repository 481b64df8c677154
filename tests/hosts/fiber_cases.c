/* Fibers, impersonation and exclusion. These fibers have no stacks of their own, as coroutines in
 * C++ have none; examples/fibers.c has the other kind. */
#include "work.h"

#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <tacho.h>
#include <unistd.h>

TACHO_MARKER_TYPE(sized, ("Sized"), TACHO_U64("n"));

static tacho_fiber *job;
static tacho_zone request;

static void on_thread(void *(*routine)(void *))
{
    pthread_join(thread_start(routine, NULL), NULL);
}

static tacho_fiber *fiber_numbered(int number)
{
    char name[32];
    (void)snprintf(name, sizeof name, "job %d", number);
    return tacho_fiber_create(name);
}

static NOINLINE void fiber_work(void)
{
    burn_ms(60);
    KEEP_FRAME();
}

static void *migrate_middle(void *unused)
{
    TACHO_THREAD("second");
    tacho_fiber_switch(job);
    REQUIRE(tacho_context() == 7);
    TACHO_MARK("resumed");
    fiber_work();
    tacho_zone_end(request);
    tacho_fiber_switch(NULL);
    TACHO_MARK("idle");
    return unused;
}

static void migrate(void)
{
    TACHO_THREAD("first");
    TACHO_ZONE("schedule");
    job = tacho_fiber_create("job");
    tacho_fiber_switch(job);
    request = TACHO_ZONE_BEGIN_DATA_WITH("request", (.context = 7), sized, 42);
    fiber_work();
    tacho_fiber_switch(NULL);
    REQUIRE(tacho_context() == 0);
    usleep(50000);
    on_thread(migrate_middle);
    tacho_fiber_switch(job);
    fiber_work();
    tacho_fiber_destroy(job);
    TACHO_MARK("done");
}

/* Leaves a parked fiber, a deep one, an excluded one and a running one, long after the ring has
 * lost their starts. */
static void killed(void)
{
    tacho_fiber_switch(tacho_fiber_create("parked"));
    TACHO_ZONE_BEGIN("request");
    TACHO_ZONE_BEGIN("read");
    tacho_fiber_switch(tacho_fiber_create("deep"));
    for (int i = 0; i < 40; i++)
        TACHO_ZONE_BEGIN("level");
    job = tacho_fiber_create("secret");
    tacho_fiber_exclude(job);
    tacho_fiber_switch(job);
    TACHO_ZONE_BEGIN("hidden");
    tacho_fiber_switch(tacho_fiber_create("running"));
    TACHO_ZONE_BEGIN("compute");
    for (int i = 0; i < 500000; i++) {
        TACHO_ZONE("step");
    }
    printf("%d\n", getpid());
    (void)fflush(stdout);
    (void)raise(SIGKILL);
}

static void crowd(void)
{
    enum {
        COUNT = 100000
    };
    static tacho_fiber *fibers[COUNT];
    static tacho_zone zones[COUNT];
    for (int i = 0; i < COUNT; i++) {
        tacho_fiber_switch(fibers[i] = fiber_numbered(i));
        zones[i] = TACHO_ZONE_BEGIN("request");
    }
    for (int i = 0; i < COUNT; i++) {
        tacho_fiber_switch(fibers[i]);
        tacho_zone_end(zones[i]);
        tacho_fiber_destroy(fibers[i]);
    }
}

/* More fibers than a slab holds. Each turn says in its context which it is. */
static void shuffle(void)
{
    enum {
        COUNT = 9000,
        TURNS = 30000,
        LONG_PARKED_US = 300000, /* more ticks than a switch's fixed form has room for */
    };
    static tacho_fiber *fibers[COUNT];
    for (int i = 0; i < COUNT; i++)
        fibers[i] = fiber_numbered(i);
    for (uint64_t turn = 1; turn <= TURNS; turn++) {
        if (turn == TURNS / 2)
            usleep(LONG_PARKED_US);
        tacho_fiber_switch(fibers[turn * 7919 % COUNT]);
        TACHO_ZONE_WITH("turn", (.context = turn));
    }
    tacho_fiber_switch(NULL);
}

static void *churn_main(void *unused)
{
    static tacho_fiber *_Atomic handed;
    for (int i = 0; i < 5000; i++) {
        tacho_fiber *fiber = tacho_fiber_create("brief");
        tacho_fiber_switch(fiber);
        TACHO_MARK("first");
        tacho_fiber_switch(NULL);
        if ((fiber = atomic_exchange(&handed, fiber)) != NULL) {
            tacho_fiber_switch(fiber);
            TACHO_MARK("second");
            tacho_fiber_destroy(fiber);
        }
    }
    return unused;
}

static void churn(void)
{
    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
        threads[i] = thread_start(churn_main, NULL);
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
}

static void late_start(void)
{
    job = tacho_fiber_create("early");
    tacho_fiber_switch(job);
    tacho_resume();
    TACHO_MARK("inside");
    tacho_fiber_destroy(job);
}

static void unstarted(void)
{
    job = tacho_fiber_create("early");
    tacho_fiber_switch(job);
    REQUIRE(tacho_start("on") == 0);
    TACHO_ZONE("inside");
    printf("%d\n", getpid());
    (void)fflush(stdout);
    (void)raise(SIGKILL);
}

static void forks(void)
{
    tacho_fiber *other = tacho_fiber_create("other");
    tacho_fiber_switch(tacho_fiber_create("forker"));
    TACHO_ZONE("around");
    pid_t child = fork();
    TACHO_MARK("here");
    tacho_fiber_switch(other);
    TACHO_MARK("there");
    if (child == 0)
        _exit(0);
    int status;
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
    _exit(0);
}

static void *exit_inside(void *unused)
{
    tacho_fiber_switch(job);
    request = TACHO_ZONE_BEGIN("survives");
    return unused;
}

static void careless(void)
{
    tacho_fiber_destroy(NULL);
    tacho_fiber_exclude(NULL);
    tacho_fiber_switch(NULL);
    job = tacho_fiber_create(NULL);
    on_thread(exit_inside);
    tacho_fiber_switch(job);
    tacho_fiber_switch(job);
    tacho_zone_end(request);
    TACHO_ZONE_BEGIN("abandoned");
    tacho_fiber_destroy(job);
    TACHO_ZONE("after");
}

static void record_all(void)
{
    for (int i = 0; i < 1000; i++) {
        TACHO_ZONE("zone");
        TACHO_MARK("mark");
    }
    fiber_work();
}

static void *impersonate_main(void *unused)
{
    TACHO_THREAD("helper");
    {
        TACHO_IMPERSONATE(tacho_thread_main());
        record_all();
        tacho_fiber_switch(job);
        TACHO_MARK("own");
        tacho_fiber_switch(NULL);
        TACHO_MARK("again");
        TACHO_IMPERSONATE(tacho_fiber_id(job));
        TACHO_MARK("nested");
    }
    TACHO_MARK("stopped");
    TACHO_IMPERSONATE(123456);
    TACHO_MARK("nobody");
    return unused;
}

static void impersonate(void)
{
    TACHO_THREAD("boss");
    job = tacho_fiber_create("job");
    on_thread(impersonate_main);
}

static void exclude(void)
{
    TACHO_THREAD("carrier");
    tacho_thread_exclude();
    record_all();
    tacho_fiber_switch(tacho_fiber_create("shown"));
    record_all();
    tacho_fiber_switch(NULL);
    record_all();
    tacho_thread_include();

    job = tacho_fiber_create("hidden");
    tacho_fiber_exclude(job);
    tacho_fiber_switch(job);
    record_all();
    tacho_fiber_switch(NULL);
    TACHO_MARK("thread is back");
    tacho_fiber_include(job);
    tacho_fiber_switch(job);
    TACHO_MARK("fiber is back");
    tacho_fiber_exclude(job);
}

static NOINLINE void nap_shown(void)
{
    usleep(100000);
    KEEP_FRAME();
}

static NOINLINE void nap_hidden(void)
{
    usleep(90000);
    KEEP_FRAME();
}

static void naps(void)
{
    tacho_thread_exclude();
    nap_hidden();
    tacho_fiber_switch(tacho_fiber_create("napper"));
    nap_shown();
    tacho_thread_include();
    job = tacho_fiber_create("hidden");
    tacho_fiber_exclude(job);
    tacho_fiber_switch(job);
    nap_hidden();
}

SCENARIOS(SCENARIO(migrate), SCENARIO(killed), SCENARIO(crowd), SCENARIO(churn),
          SCENARIO(late_start), SCENARIO(unstarted), SCENARIO(forks), SCENARIO(careless),
          SCENARIO(impersonate), SCENARIO(exclude), SCENARIO(naps), SCENARIO(shuffle))

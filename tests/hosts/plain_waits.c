/* Waits in known ways. Scenarios that print say how long each part took. */
#include "work.h"

#include <dlfcn.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/timerfd.h>
#include <unistd.h>

enum {
    WAIT_US = 150000,
    NOBODY = 65534
};

/* The calling thread's time that is not waiting: running, and runnable. */
static void schedule_read(uint64_t *running_ns, uint64_t *queued_ns)
{
    char line[96] = "";
    FILE *file = fopen("/proc/thread-self/schedstat", "r");
    REQUIRE(file != NULL && fgets(line, sizeof line, file) != NULL && fclose(file) == 0);
    *queued_ns = strtoull(strchr(line, ' '), NULL, 10);
    *running_ns = time_ns(CLOCK_THREAD_CPUTIME_ID);
}

static NOINLINE void running(unsigned duration_us)
{
    uint64_t end_ns = time_ns(CLOCK_THREAD_CPUTIME_ID) + duration_us * UINT64_C(1000);
    while (time_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns)
        spin(20000);
}

static NOINLINE void sleeping(unsigned duration_us)
{
    REQUIRE(usleep(duration_us) == 0);
}

static NOINLINE void reading(unsigned duration_us)
{
    static int timer;
    timer = timer ?: timerfd_create(CLOCK_MONOTONIC, 0);
    uint64_t expiries;
    struct itimerspec when = {.it_value.tv_nsec = duration_us * 1000L};
    REQUIRE(timerfd_settime(timer, 0, &when, NULL) == 0);
    REQUIRE(read(timer, &expiries, sizeof expiries) > 0);
}

static void split_run(unsigned unit_us)
{
    const struct {
        const char *name;
        void (*run)(unsigned duration_us);
        unsigned units;
    } parts[] = {{"running", running, 2}, {"sleeping", sleeping, 5}, {"reading", reading, 3}};
    uint64_t waited_ns[3] = {0};
    uint64_t ran_ns = 0;
    uint64_t queued_ns = 0;
    uint64_t now_ns = time_ns(CLOCK_MONOTONIC);
    schedule_read(&ran_ns, &queued_ns);
    for (unsigned step = 0; step < 3 * 200000 / unit_us; step++) {
        uint64_t before_ns = now_ns - ran_ns - queued_ns;
        parts[step % 3].run(parts[step % 3].units * unit_us);
        schedule_read(&ran_ns, &queued_ns);
        now_ns = time_ns(CLOCK_MONOTONIC);
        waited_ns[step % 3] += now_ns - ran_ns - queued_ns - before_ns;
    }
    printf("cpu %lu\nrunnable %lu\nsleep %lu\nio %lu\n", ran_ns, queued_ns, waited_ns[1],
           waited_ns[2]);
}

static void long_split(void)
{
    split_run(10000);
}

static void short_split(void)
{
    split_run(100);
}

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;

static NOINLINE void *in_mutex(void *unused)
{
    pthread_mutex_lock(&mutex);
    return unused;
}

static NOINLINE void *in_rwlock(void *unused)
{
    pthread_rwlock_rdlock(&rwlock);
    return unused;
}

static NOINLINE void *in_condition(void *unused)
{
    pthread_mutex_t own = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&own);
    pthread_cond_wait(&(pthread_cond_t)PTHREAD_COND_INITIALIZER, &own);
    return unused;
}

static NOINLINE void *in_semaphore(void *unused)
{
    sem_t semaphore;
    REQUIRE(sem_init(&semaphore, 0, 0) == 0 && sem_wait(&semaphore) == 0);
    return unused;
}

static NOINLINE void *in_epoll(void *unused)
{
    REQUIRE(epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, -1) >= 0);
    return unused;
}

static NOINLINE void *in_pipe(void *unused)
{
    int ends[2];
    char byte;
    REQUIRE(pipe(ends) == 0 && read(ends[0], &byte, 1) >= 0);
    return unused;
}

static NOINLINE void *in_sleep(void *unused)
{
    sleeping(100000000);
    return unused;
}

/* Leaves a thread in each kind of wait. A signal would end those that do not restart. */
static void waiters_start(void)
{
    pthread_mutex_lock(&mutex);
    pthread_rwlock_wrlock(&rwlock);
    void *(*const routines[])(void *) = {in_mutex, in_rwlock, in_condition, in_semaphore,
                                         in_epoll, in_pipe,   in_sleep};
    for (size_t i = 0; i < sizeof routines / sizeof *routines; i++)
        thread_start(routines[i], NULL);
    sleeping(2 * WAIT_US);
}

static void is_killed(void)
{
    waiters_start();
    raise(SIGKILL);
}

static void hangs(void)
{
    waiters_start();
    REQUIRE(puts("waiting") >= 0 && fflush(stdout) == 0);
    pause();
}

static void shares_a_core(void)
{
    core_keep();
    thread_start(competitor, NULL);
    burn_ms(300);
    uint64_t ran_ns;
    uint64_t queued_ns;
    schedule_read(&ran_ns, &queued_ns);
    printf("cpu %lu\nrunnable %lu\n", ran_ns, queued_ns);
}

static void is_not_dumpable(void)
{
    REQUIRE(getuid() != 0 || setuid(NOBODY) == 0);
    REQUIRE(prctl(PR_SET_DUMPABLE, 0) == 0);
    sleeping(WAIT_US);
}

static NOINLINE void *one_of_many(void *unused)
{
    pause();
    return unused;
}

static void has_many_threads(void)
{
    for (int i = 0; i < 1000; i++)
        thread_start(one_of_many, NULL);
    sleeping(1000000);
}

/* Unloads the library each time that it has waited in it. */
static void unloads_a_library(void)
{
    for (int i = 0; i < 2000; i++) {
        void *library = dlopen(getenv("LIBRARY"), RTLD_NOW);
        REQUIRE(library != NULL);
        ((void (*)(unsigned))dlsym(library, "plugin_wait"))(i % 200 == 0 ? 10000 : 20);
        REQUIRE(dlclose(library) == 0);
    }
}

SCENARIOS(SCENARIO(long_split), SCENARIO(short_split), SCENARIO(is_killed), SCENARIO(hangs),
          SCENARIO(shares_a_core), SCENARIO(is_not_dumpable), SCENARIO(has_many_threads),
          SCENARIO(unloads_a_library))

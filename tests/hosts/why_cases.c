/* Servers that make one request in 100 slow, each in its own way. Every request also runs decoy(),
 * which costs more in total than the planted cause.
 *
 * PLANTED_MS in the environment sets the size of the cause. CLOCKS names a file that gets each
 * request's wall time, CPU time and time on a run queue, as the kernel counted them. */
#include "work.h"

#include <fcntl.h>
#include <semaphore.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <tacho.h>
#include <unistd.h>

enum {
    REQUESTS = 2000,
    SLOW_EVERY = 100,
    DECOY_NS = 200000
};

TACHO_MARKER_TYPE(call, ("Call"), TACHO_TEXT("tenant"), TACHO_U32("rows"), TACHO_U32("shard"));

static unsigned planted_ms = 10;
static sem_t asked;
static sem_t ready;
static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static int channel[2];

static NOINLINE void decoy(void)
{
    TACHO_ZONE("decoy");
    FOR_NS(DECOY_NS)
        spin(5000);
}

struct clocks {
    uint64_t wall_ns;
    uint64_t cpu_ns;
    uint64_t runnable_ns;
};

/* Past libc's wrapper, so that it is not recorded as I/O. */
static uint64_t runnable_ns(int schedstat)
{
    char text[96] = "";
    REQUIRE(syscall(SYS_pread64, schedstat, text, sizeof text - 1, 0) > 0);
    return strtoull(text + strcspn(text, " "), NULL, 10);
}

/* Reading the CPU clock invites a switch of threads, so the other two clocks enclose it. */
static void clocks_start(struct clocks *clocks, int schedstat)
{
    clocks->wall_ns = time_ns(CLOCK_MONOTONIC);
    clocks->runnable_ns = runnable_ns(schedstat);
    clocks->cpu_ns = time_ns(CLOCK_THREAD_CPUTIME_ID);
}

static void clocks_stop(struct clocks *clocks, int schedstat)
{
    clocks->cpu_ns = time_ns(CLOCK_THREAD_CPUTIME_ID) - clocks->cpu_ns;
    clocks->runnable_ns = runnable_ns(schedstat) - clocks->runnable_ns;
    clocks->wall_ns = time_ns(CLOCK_MONOTONIC) - clocks->wall_ns;
}

static void clocks_write(const struct clocks *clocks, const char *path)
{
    FILE *file = fopen(path, "w");
    REQUIRE(file != NULL);
    for (const struct clocks *at = clocks; at < clocks + REQUESTS; at++)
        fprintf(file, "%lu %lu %lu\n", at->wall_ns, at->cpu_ns, at->runnable_ns);
    REQUIRE(fclose(file) == 0);
}

static NOINLINE void serve(void (*prepare)(void), void (*step)(bool is_slow))
{
    static struct clocks clocks[REQUESTS];
    const char *path = getenv("CLOCKS");
    int schedstat = path != NULL ? open("/proc/thread-self/schedstat", O_RDONLY) : -1;
    for (unsigned i = 1; i <= REQUESTS; i++) {
        bool is_slow = i % SLOW_EVERY == 0;
        if (is_slow && prepare != NULL)
            prepare();
        TACHO_ZONE_WITH("request", (.context = i));
        if (path != NULL)
            clocks_start(&clocks[i - 1], schedstat);
        TACHO_MARK_DATA("call", call, is_slow ? "acme" : "other", i % 7 + (is_slow ? i : 0), i % 3);
        decoy();
        TACHO_ZONE("lookup");
        step(is_slow);
        if (path != NULL)
            clocks_stop(&clocks[i - 1], schedstat);
    }
    if (path != NULL)
        clocks_write(clocks, path);
}

static void await(sem_t *semaphore)
{
    while (sem_wait(semaphore) != 0) {
    }
}

static void ask_helper(void)
{
    sem_post(&asked);
    await(&ready);
}

static NOINLINE void planted_compute(bool is_slow)
{
    if (is_slow)
        burn_ms(planted_ms);
}

static void cpu(void)
{
    serve(NULL, planted_compute);
}

static NOINLINE void rebuild_table(void)
{
    burn_ms(planted_ms);
}

static void *hold_lock(void *unused)
{
    tacho_thread_register("rebuilder");
    for (;;) {
        await(&asked);
        pthread_mutex_lock(&table_lock);
        sem_post(&ready);
        usleep(1000); /* lets the server begin its request, even on this core */
        rebuild_table();
        pthread_mutex_unlock(&table_lock);
    }
    return unused;
}

static NOINLINE void planted_lock(__attribute__((unused)) bool is_slow)
{
    pthread_mutex_lock(&table_lock);
    pthread_mutex_unlock(&table_lock);
    KEEP_FRAME();
}

static void lock(void)
{
    thread_start(hold_lock, NULL);
    serve(ask_helper, planted_lock);
}

static void lock_on_busy_core(void)
{
    core_keep();
    for (int i = 0; i < 2; i++)
        thread_start(competitor, NULL);
    lock();
}

static void *answer_late(void *unused)
{
    for (;;) {
        await(&asked);
        sem_post(&ready);
        usleep(planted_ms * 1000);
        REQUIRE(write(channel[1], "x", 1) == 1);
    }
    return unused;
}

static NOINLINE void planted_read(bool is_slow)
{
    char byte;
    REQUIRE(is_slow || write(channel[1], "x", 1) == 1);
    REQUIRE(read(channel[0], &byte, 1) == 1);
}

static void io(void)
{
    REQUIRE(pipe(channel) == 0);
    thread_start(answer_late, NULL);
    serve(ask_helper, planted_read);
}

static NOINLINE void planted_sleep(bool is_slow)
{
    if (is_slow)
        usleep(planted_ms * 1000);
    KEEP_FRAME();
}

static void sleeping(void)
{
    serve(NULL, planted_sleep);
}

static NOINLINE void wake_rival(bool is_slow)
{
    REQUIRE(!is_slow || write(channel[1], "x", 1) == 1);
}

static void runnable(void)
{
    core_keep();
    REQUIRE(pipe(channel) == 0);
    if (fork() == 0) {
        tacho_stop();
        close(channel[1]);
        for (char byte; read(channel[0], &byte, 1) == 1;)
            burn_ms(planted_ms);
        _exit(0);
    }
    REQUIRE(setpriority(PRIO_PROCESS, 0, 10) == 0);
    serve(NULL, wake_rival);
    close(channel[1]);
    wait(NULL);
}

static tacho_fiber *job;

static NOINLINE void planted_park(bool is_slow)
{
    tacho_fiber_switch(NULL);
    if (is_slow)
        burn_ms(planted_ms);
    tacho_fiber_switch(job);
}

static void parked(void)
{
    job = tacho_fiber_create("job");
    tacho_fiber_switch(job);
    serve(NULL, planted_park);
    tacho_fiber_switch(NULL);
}

/* Requests far shorter than the sampling period, so that most of the slowest have no sample. */
static void rare(void)
{
    for (unsigned i = 1; i <= 100 * REQUESTS; i++) {
        TACHO_ZONE("request");
        FOR_NS(200 * (uint64_t)(i % SLOW_EVERY))
            spin(100);
        if (i % (10 * REQUESTS) == 0) {
            TACHO_ZONE("lookup");
            planted_compute(true);
        }
    }
}

static void do_nothing(__attribute__((unused)) bool is_slow)
{
}

static void none(void)
{
    serve(NULL, do_nothing);
}

/* The decoy ends by the clock and so hides a sample's cost. Only a sample here slows a request. */
static NOINLINE void fixed_work(__attribute__((unused)) bool is_slow)
{
    spin(20000);
}

static void none_but_sampling(void)
{
    serve(NULL, fixed_work);
}

static unsigned step_number;

static NOINLINE void planted_stall(unsigned duration_ms)
{
    usleep(duration_ms * 1000);
    KEEP_FRAME();
}

/* One request in 50 sleeps briefly, and a single one for long. */
static void two_tiers(__attribute__((unused)) bool is_slow)
{
    if (++step_number == REQUESTS / 2 + 1)
        planted_stall(5 * planted_ms);
    planted_sleep(step_number % 50 == 0);
}

static void tiers(void)
{
    planted_ms = 20;
    serve(NULL, two_tiers);
}

static void stall_once(__attribute__((unused)) bool is_slow)
{
    if (++step_number == REQUESTS / 2)
        planted_stall(1000);
}

static void lone(void)
{
    serve(NULL, stall_once);
}

static void start_cold(bool is_slow)
{
    if (++step_number == 1)
        planted_stall(1000);
    planted_sleep(is_slow);
}

static void cold(void)
{
    planted_ms = 20;
    serve(NULL, start_cold);
}

static NOINLINE void planted_hang(bool is_slow)
{
    if (is_slow)
        getchar();
    KEEP_FRAME();
}

static void hang(void)
{
    serve(NULL, planted_hang);
}

static void __attribute__((constructor)) set_up(void)
{
    const char *size = getenv("PLANTED_MS");
    if (size != NULL)
        planted_ms = (unsigned)strtoul(size, NULL, 10);
    sem_init(&asked, 0, 0);
    sem_init(&ready, 0, 0);
}

SCENARIOS(SCENARIO(cpu), SCENARIO(lock), SCENARIO(lock_on_busy_core), SCENARIO(io),
          SCENARIO(sleeping), SCENARIO(runnable), SCENARIO(parked), SCENARIO(rare), SCENARIO(none),
          SCENARIO(none_but_sampling), SCENARIO(tiers), SCENARIO(lone), SCENARIO(cold),
          SCENARIO(hang))

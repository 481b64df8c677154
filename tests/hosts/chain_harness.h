/* What the programs with a planted cause share, in C and C++: named threads and processes, the
 * handshakes that make the same requests slow in every run, and the loop of requests.
 *
 * A program ends by printing, as JSON, the pid behind each name and how long its requests took by
 * its own clock. With LINGER in the environment it then waits for its input to end, to be dumped.
 */
#pragma once

#include "work.h"

#include <fcntl.h>
#include <poll.h>
#include <semaphore.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef CHAIN_NO_ZONES
#define REQUEST_ZONE()
#else
#include <tacho.h>
#define REQUEST_ZONE() TACHO_ZONE("request")
#endif

enum {
    REQUESTS = 320,
    SLOW_EVERY = 20,
    PLANTED_MS = 20,
    MAX_ACTORS = 16
};

/* <stdatomic.h> is not C++17. */
#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_SEQ_CST)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_SEQ_CST)

/* A thread or process that repeats its turn for ever. */
struct actor {
    const char *name;
    void (*turn)(void);
    pid_t pid;
    pid_t tid;
    sem_t cue;
};

/* Shared by all processes. Only the main thread adds actors. */
static struct stage {
    struct actor actors[MAX_ACTORS];
    unsigned actor_count;
    sem_t ready;
    bool is_preparing; /* from the first cue until the slow request has begun */
} * stage;

static __thread struct actor *self;

/* The comment in the assembly keeps the compiler from merging functions that are otherwise equal.
 */
#define NAMED_FUNCTION(name, statement) \
    static NOINLINE void name(void)     \
    {                                   \
        statement;                      \
        __asm__ volatile("# " #name);   \
    }

/* Defines a function that computes until the slow request has begun, and for this long after. */
#define DELAY(name, duration_ms) NAMED_FUNCTION(name, spin_until_request(); burn_ms(duration_ms))
#define PLANT(name) DELAY(name, PLANTED_MS)

/* Defines a function that computes for a moment, in slow and typical requests alike. */
#define INNOCENT(name) NAMED_FUNCTION(name, FOR_NS(50000) spin(2000))

static inline __attribute__((always_inline)) void spin_until_request(void)
{
    while (LOAD(stage->is_preparing))
        spin(1000);
}

static inline void await(sem_t *semaphore)
{
    while (sem_wait(semaphore) != 0) {
    }
}

static inline void sleep_us(long duration_us)
{
    struct timespec left = {duration_us / 1000000, duration_us % 1000000 * 1000};
    while (nanosleep(&left, &left) != 0) {
    }
}

/* Lets an actor pass cue_await(), and waits for its cue_done(). */
static inline void cue_give(struct actor *actor)
{
    sem_post(&actor->cue);
    await(&stage->ready);
}

static inline void cue_await(void)
{
    await(&self->cue);
}

static inline void cue_done(void)
{
    sem_post(&stage->ready);
}

static inline bool thread_is_blocked(pid_t tid)
{
    char text[128];
    snprintf(text, sizeof text, "/proc/self/task/%d/stat", tid);
    int file = open(text, O_RDONLY);
    ssize_t size = read(file, text, sizeof text - 1);
    REQUIRE(size > 0 && close(file) == 0);
    text[size] = '\0';
    return strstr(text, ") S") != NULL;
}

static inline void *actor_run(void *actor)
{
    self = (struct actor *)actor;
    self->pid = getpid();
    self->tid = gettid();
    pthread_setname_np(pthread_self(), self->name);
    cue_done();
    for (;;)
        self->turn();
    return NULL;
}

static inline struct actor *actor_add(const char *name, void (*turn)(void))
{
    REQUIRE(stage->actor_count < MAX_ACTORS);
    struct actor *actor = &stage->actors[stage->actor_count++];
    actor->name = name;
    actor->turn = turn;
    sem_init(&actor->cue, 1, 0);
    return actor;
}

static inline struct actor *actor_thread(const char *name, void (*turn)(void))
{
    struct actor *actor = actor_add(name, turn);
    pthread_detach(thread_start(actor_run, actor));
    await(&stage->ready);
    return actor;
}

static inline void exit_quietly(__attribute__((unused)) int number)
{
    _exit(EXIT_SUCCESS);
}

static inline struct actor *actor_process(const char *name, void (*turn)(void))
{
    struct actor *actor = actor_add(name, turn);
    pid_t pid = fork();
    REQUIRE(pid >= 0);
    if (pid == 0) {
        signal(SIGTERM, exit_quietly);
        prctl(PR_SET_PDEATHSIG, SIGTERM);
        actor_run(actor);
    }
    await(&stage->ready);
    return actor;
}

INNOCENT(decoy_aggregate)
INNOCENT(parse_request)

static inline void metrics_turn(void)
{
    for (int i = 0; i < 3; i++)
        decoy_aggregate();
    sleep_us(1000);
}

static inline void idle_turn(void)
{
    poll(NULL, 0, -1);
}

static inline void bystanders_start(void)
{
    actor_thread("metrics", metrics_turn);
    actor_thread("idle-poller", idle_turn);
    actor_thread("idle-worker", cue_await);
}

static inline void results_print(const uint64_t *durations_ns)
{
    printf("{\"slow_every\": %d, \"pids\": {\"main\": %d", SLOW_EVERY, getpid());
    for (unsigned i = 0; i < stage->actor_count; i++)
        printf(", \"%s\": %d", stage->actors[i].name, stage->actors[i].pid);
    printf("}, \"durations_ns\": [");
    for (unsigned i = 0; i < REQUESTS; i++)
        printf("%s%lu", i ? ", " : "", durations_ns[i]);
    puts("]}");
    fflush(stdout);
}

/* The last go first, since they are the clients of earlier ones. */
static inline void processes_end(void)
{
    for (unsigned i = stage->actor_count; i-- > 0;) {
        pid_t pid = stage->actors[i].pid;
        if (pid != getpid() && pid == stage->actors[i].tid)
            REQUIRE(kill(pid, SIGTERM) == 0 && waitpid(pid, NULL, 0) == pid);
    }
}

static long request_gap_us = 150;

/* Before each slow request, and outside its zone, prepare() puts the actors in place. */
static NOINLINE void serve(void (*prepare)(void), void (*handle)(bool is_slow))
{
    static uint64_t durations_ns[REQUESTS];
    bystanders_start();
    for (unsigned i = 0; i < REQUESTS; i++) {
        bool is_slow = i % SLOW_EVERY == SLOW_EVERY - 1;
        sleep_us(request_gap_us);
        if (is_slow && prepare != NULL) {
            STORE(stage->is_preparing, true);
            prepare();
        }
        REQUEST_ZONE();
        uint64_t start_ns = time_ns(CLOCK_MONOTONIC);
        parse_request();
        STORE(stage->is_preparing, false);
        handle(is_slow);
        durations_ns[i] = time_ns(CLOCK_MONOTONIC) - start_ns;
    }
    results_print(durations_ns);
    if (getenv("LINGER") != NULL)
        getchar();
    processes_end();
}

static inline void stage_create(void)
{
    stage = (struct stage *)mmap(NULL, sizeof *stage, PROT_READ | PROT_WRITE,
                                 MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    REQUIRE(stage != MAP_FAILED && sem_init(&stage->ready, 1, 0) == 0);
}

static inline int scenario_run(const struct scenario *scenarios, size_t count, const char *name)
{
    stage_create();
    for (size_t i = 0; i < count; i++) {
        if (name == NULL) {
            puts(scenarios[i].name);
        } else if (strcmp(name, scenarios[i].name) == 0) {
            scenarios[i].run();
            return EXIT_SUCCESS;
        }
    }
    REQUIRE(name == NULL);
    return EXIT_SUCCESS;
}

/* Defines main(), which runs the scenario that its argument names, or lists them. */
#define CHAIN_SCENARIOS(...)                                                 \
    int main(int argc, char **argv)                                          \
    {                                                                        \
        static const struct scenario scenarios[] = {__VA_ARGS__};            \
        return scenario_run(scenarios, sizeof scenarios / sizeof *scenarios, \
                            argc > 1 ? argv[1] : NULL);                      \
    }

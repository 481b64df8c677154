/* Makes a recording of any size in seconds: `large_scene ZONES SAMPLES [WORKERS DEPTH]`.
 * Four workers serve requests of ten nested zones, with a long tail of slow ones, through tens of
 * thousands of distinct call paths. With a depth of 20, most samples have a path of their own.
 *
 * A million samples would take hours of CPU time. So each worker catches one signal of its sampling
 * timer and sends itself copies. Their stacks and times are real, but each weighs a whole period.
 */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <tacho.h>
#include <unistd.h>

enum {
    QUERIES = 4,
    ZONES_PER_REQUEST = 2 + 2 * QUERIES,
    KERNEL_SIGSET_BYTES = 8
};

struct worker {
    pthread_t thread;
    unsigned number;
    unsigned seed;
    long requests;
    long samples;
    siginfo_t tick;
};

typedef void step(struct worker *worker, int depth);
static volatile unsigned long sink;
static int max_call_depth = 5;

/* System calls, since the preload library keeps this signal from the C library's functions. */
static void catch_tick(siginfo_t *tick)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGURG);
    syscall(SYS_rt_sigprocmask, SIG_BLOCK, &set, NULL, KERNEL_SIGSET_BYTES);
    while (syscall(SYS_rt_sigtimedwait, &set, tick, &(struct timespec){0}, KERNEL_SIGSET_BYTES) < 0)
        continue;
    syscall(SYS_rt_sigprocmask, SIG_UNBLOCK, &set, NULL, KERNEL_SIGSET_BYTES);
}

static step *step_choose(struct worker *worker);

#define STEPS(X) X(decode) X(lookup) X(filter) X(join) X(sort) X(hash) X(copy) X(encode)
#define STEP_DEFINE(name)                                                               \
    static __attribute__((noinline)) void name##_rows(struct worker *worker, int depth) \
    {                                                                                   \
        if (depth > 0)                                                                  \
            step_choose(worker)(worker, depth - 1);                                     \
        else                                                                            \
            syscall(SYS_rt_tgsigqueueinfo, getpid(), gettid(), SIGURG, &worker->tick);  \
        sink++;                                                                         \
    }
#define STEP_NAME(name) name##_rows,
STEPS(STEP_DEFINE)

static step *step_choose(struct worker *worker)
{
    static step *const steps[] = {STEPS(STEP_NAME)};
    int first = rand_r(&worker->seed) % 8;
    int second = rand_r(&worker->seed) % 8;
    return steps[first < second ? first : second];
}

static __attribute__((noinline)) void run_query(struct worker *worker, long samples)
{
    TACHO_ZONE("query");
    for (long i = 0; i < samples; i++)
        step_choose(worker)(worker, rand_r(&worker->seed) % (max_call_depth + 1));
    TACHO_ZONE("fetch");
    for (long i = 100000 / (1 + rand_r(&worker->seed) % 10000); i > 0; i--)
        sink++;
}

static __attribute__((noinline)) void serve_request(struct worker *worker, long samples)
{
    TACHO_ZONE("request");
    for (int i = 0; i < QUERIES; i++)
        run_query(worker, i == 0 ? samples : 0);
    TACHO_ZONE("reply");
}

static void *work(void *state)
{
    struct worker *worker = state;
    char name[16];
    snprintf(name, sizeof name, "worker %u", worker->number);
    pthread_setname_np(pthread_self(), name);
    /* Behind a sanitizer's pthread_create, a thread has no timer until it calls Tacho. */
    tacho_thread_self();
    catch_tick(&worker->tick);
    for (long i = 0, taken = 0; i < worker->requests; i++) {
        long due = worker->samples * (i + 1) / worker->requests;
        serve_request(worker, due - taken);
        taken = due;
    }
    return NULL;
}

int main(int argc, char **argv)
{
    if (argc != 3 && argc != 5)
        return EXIT_FAILURE;
    unsigned count = 4;
    if (argc == 5) {
        count = (unsigned)strtol(argv[3], NULL, 10);
        max_call_depth = (int)strtol(argv[4], NULL, 10);
    }
    struct worker *workers = calloc(count, sizeof *workers);
    for (unsigned i = 0; i < count; i++) {
        workers[i] = (struct worker){
            .number = i,
            .seed = i,
            .requests = strtol(argv[1], NULL, 10) / ZONES_PER_REQUEST / count,
            .samples = strtol(argv[2], NULL, 10) / count,
        };
        pthread_create(&workers[i].thread, NULL, work, &workers[i]);
    }
    for (unsigned i = 0; i < count; i++)
        pthread_join(workers[i].thread, NULL);
    free(workers);
    return EXIT_SUCCESS;
}

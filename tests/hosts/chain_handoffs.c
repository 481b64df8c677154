/* Requests that wait for work that another thread does, and controls in which no other thread is
 * to blame. */
#include "chain_harness.h"

#include <errno.h>
#include <sys/eventfd.h>

PLANT(planted_render)
PLANT(planted_compact)
PLANT(planted_export)
INNOCENT(small_job)

static bool is_job_slow;

static void job_run(void)
{
    small_job();
    if (LOAD(is_job_slow))
        planted_render();
    KEEP_FRAME();
}

/* A pool with a queue of jobs, each of which is its own future. */
struct job {
    void (*run)(void);
    struct job *next;
    bool is_done;
    pthread_cond_t done;
};

static pthread_mutex_t pool_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t pool_has_jobs = PTHREAD_COND_INITIALIZER;
static struct job *pool_jobs;

static void pool_turn(void)
{
    pthread_mutex_lock(&pool_lock);
    while (pool_jobs == NULL)
        pthread_cond_wait(&pool_has_jobs, &pool_lock);
    struct job *job = pool_jobs;
    pool_jobs = job->next;
    pthread_mutex_unlock(&pool_lock);
    job->run();
    pthread_mutex_lock(&pool_lock);
    job->is_done = true;
    pthread_cond_signal(&job->done);
    pthread_mutex_unlock(&pool_lock);
}

static void pool_submit(struct job *job, void (*run)(void))
{
    pthread_mutex_lock(&pool_lock);
    *job = (struct job){.run = run, .done = PTHREAD_COND_INITIALIZER};
    struct job **end = &pool_jobs;
    while (*end != NULL)
        end = &(*end)->next;
    *end = job;
    pthread_mutex_unlock(&pool_lock);
    pthread_cond_signal(&pool_has_jobs);
}

static NOINLINE void pool_call(void (*run)(void))
{
    static struct job job;
    pool_submit(&job, run);
    pthread_mutex_lock(&pool_lock);
    while (!job.is_done)
        pthread_cond_wait(&job.done, &pool_lock);
    pthread_mutex_unlock(&pool_lock);
    KEEP_FRAME();
}

static void pool_start(void)
{
    actor_thread("worker-1", pool_turn);
    actor_thread("worker-2", pool_turn);
    actor_thread("worker-3", pool_turn);
}

static void ask_pool(bool is_slow)
{
    STORE(is_job_slow, is_slow);
    pool_call(job_run);
}

static void pool(void)
{
    pool_start();
    serve(NULL, ask_pool);
}

static void ask_pool_for_little(__attribute__((unused)) bool is_slow)
{
    pool_call(small_job);
}

static void export_submit(void)
{
    static struct job job;
    pool_submit(&job, planted_export);
}

static void queued(void)
{
    actor_thread("worker", pool_turn);
    serve(export_submit, ask_pool_for_little);
}

static pthread_mutex_t log_lock = PTHREAD_MUTEX_INITIALIZER;
static struct actor *compactor;

static void compactor_turn(void)
{
    cue_await();
    pthread_mutex_lock(&log_lock);
    cue_done();
    planted_compact();
    pthread_mutex_unlock(&log_lock);
}

static void compactor_cue(void)
{
    cue_give(compactor);
}

static NOINLINE void append_to_log(void)
{
    pthread_mutex_lock(&log_lock);
    small_job();
    pthread_mutex_unlock(&log_lock);
    KEEP_FRAME();
}

static void ask_pool_to_append(__attribute__((unused)) bool is_slow)
{
    pool_call(append_to_log);
}

static void condition_then_lock(void)
{
    pool_start();
    compactor = actor_thread("compactor", compactor_turn);
    serve(compactor_cue, ask_pool_to_append);
}

/* A hand-off to one worker and back, by the scenario's means. */
enum direction {
    TO_WORKER,
    TO_SERVER
};

static void (*notify)(enum direction);
static void (*notice)(enum direction);
static struct actor *worker;

static void worker_turn(void)
{
    notice(TO_WORKER);
    job_run();
    notify(TO_SERVER);
}

static NOINLINE void ask_worker(bool is_slow)
{
    STORE(is_job_slow, is_slow);
    notify(TO_WORKER);
    notice(TO_SERVER);
    KEEP_FRAME();
}

static void serve_with_worker(void (*send)(enum direction), void (*receive)(enum direction))
{
    notify = send;
    notice = receive;
    worker = actor_thread("worker", worker_turn);
    serve(NULL, ask_worker);
}

static sem_t semaphores[2];

static void semaphore_post(enum direction direction)
{
    sem_post(&semaphores[direction]);
}

static void semaphore_wait(enum direction direction)
{
    await(&semaphores[direction]);
}

static void semaphore(void)
{
    sem_init(&semaphores[TO_WORKER], 0, 0);
    sem_init(&semaphores[TO_SERVER], 0, 0);
    serve_with_worker(semaphore_post, semaphore_wait);
}

/* Only the last of each request's waits is ended by the worker. */
static void semaphore_wait_in_steps(enum direction direction)
{
    struct timespec end;
    do {
        uint64_t end_ns = time_ns(CLOCK_REALTIME) + 8000000;
        end = (struct timespec){(time_t)(end_ns / 1000000000), (long)(end_ns % 1000000000)};
    } while (sem_timedwait(&semaphores[direction], &end) != 0);
}

static void timed_waits(void)
{
    sem_init(&semaphores[TO_WORKER], 0, 0);
    sem_init(&semaphores[TO_SERVER], 0, 0);
    serve_with_worker(semaphore_post, semaphore_wait_in_steps);
}

static int events[2];

static void event_write(enum direction direction)
{
    uint64_t count = 1;
    REQUIRE(write(events[direction], &count, sizeof count) == sizeof count);
}

static void event_read(enum direction direction)
{
    uint64_t count;
    REQUIRE(read(events[direction], &count, sizeof count) == sizeof count);
}

static void event_fd(void)
{
    events[TO_WORKER] = eventfd(0, 0);
    events[TO_SERVER] = eventfd(0, 0);
    serve_with_worker(event_write, event_read);
}

static pthread_t server_thread;
static sigset_t wake_signals;

static void signal_send(enum direction direction)
{
    if (direction == TO_SERVER)
        pthread_kill(server_thread, SIGUSR1);
    else
        sem_post(&worker->cue);
}

static void signal_wait(enum direction direction)
{
    int number;
    if (direction == TO_SERVER)
        REQUIRE(sigwait(&wake_signals, &number) == 0);
    else
        cue_await();
}

static void wake_by_signal(void)
{
    server_thread = pthread_self();
    sigemptyset(&wake_signals);
    sigaddset(&wake_signals, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &wake_signals, NULL);
    serve_with_worker(signal_send, signal_wait);
}

static pthread_barrier_t step_barrier;

static void barrier_pass(__attribute__((unused)) enum direction direction)
{
    pthread_barrier_wait(&step_barrier);
}

static void punctual_turn(void)
{
    barrier_pass(TO_WORKER);
    small_job();
    barrier_pass(TO_SERVER);
}

static void barrier(void)
{
    pthread_barrier_init(&step_barrier, NULL, 3);
    actor_thread("punctual", punctual_turn);
    serve_with_worker(barrier_pass, barrier_pass);
}

static void *task_run(void *unused)
{
    pthread_setname_np(pthread_self(), "task");
    job_run();
    return unused;
}

static NOINLINE void ask_new_thread(bool is_slow)
{
    STORE(is_job_slow, is_slow);
    pthread_join(thread_start(task_run, NULL), NULL);
    KEEP_FRAME();
}

static void join(void)
{
    serve(NULL, ask_new_thread);
}

/* The controls. */

INNOCENT(decoy_crunch)

static void serve_beside_busy_thread(void (*handle)(bool is_slow))
{
    actor_thread("cruncher", decoy_crunch);
    serve(NULL, handle);
}

static void compute(bool is_slow)
{
    if (is_slow)
        planted_render();
}

static void own_computing(void)
{
    serve_beside_busy_thread(compute);
}

static NOINLINE void planted_back_off(bool is_slow)
{
    if (is_slow)
        sleep_us(PLANTED_MS * 1000L);
    KEEP_FRAME();
}

static void own_sleep(void)
{
    serve_beside_busy_thread(planted_back_off);
}

static NOINLINE void planted_timeout(bool is_slow)
{
    if (!is_slow)
        return;
    uint64_t end_ns = time_ns(CLOCK_REALTIME) + PLANTED_MS * UINT64_C(1000000);
    struct timespec end = {(time_t)(end_ns / 1000000000), (long)(end_ns % 1000000000)};
    pthread_mutex_lock(&pool_lock);
    while (pthread_cond_timedwait(&pool_has_jobs, &pool_lock, &end) != ETIMEDOUT) {
    }
    pthread_mutex_unlock(&pool_lock);
    KEEP_FRAME();
}

static void timed_out(void)
{
    serve_beside_busy_thread(planted_timeout);
}

static void uniform_pool(void)
{
    pool_start();
    serve(NULL, ask_pool_for_little);
}

CHAIN_SCENARIOS(SCENARIO(pool), SCENARIO(queued), SCENARIO(condition_then_lock),
                SCENARIO(semaphore), SCENARIO(event_fd), SCENARIO(wake_by_signal),
                SCENARIO(barrier), SCENARIO(join), SCENARIO(own_computing), SCENARIO(own_sleep),
                SCENARIO(timed_out), SCENARIO(timed_waits), SCENARIO(uniform_pool))

/* Runs jobs as ucontext fibers on two threads. A job yields inside a zone, and may go on with it on
 * the other thread:
 *
 *     tacho run -o fibers.tacho -- ./fibers
 *     tacho report fibers.tacho --threads
 */
#include <pthread.h>
#include <stdio.h>
#include <tacho.h>
#include <ucontext.h>

enum {
    JOBS = 4,
    STEPS = 5,
    STACK_BYTES = 64 << 10
};

static struct job {
    tacho_fiber *fiber;
    ucontext_t context;
    ucontext_t *scheduler; /* of the thread that runs it now */
    bool is_done;
    char stack[STACK_BYTES];
} jobs[JOBS];

static pthread_mutex_t queue_lock = PTHREAD_MUTEX_INITIALIZER;
static struct job *queue[JOBS];
static unsigned taken, given;

static void queue_give(struct job *job)
{
    pthread_mutex_lock(&queue_lock);
    queue[given++ % JOBS] = job;
    pthread_mutex_unlock(&queue_lock);
}

static struct job *queue_take(void)
{
    pthread_mutex_lock(&queue_lock);
    struct job *job = taken < given ? queue[taken++ % JOBS] : NULL;
    pthread_mutex_unlock(&queue_lock);
    return job;
}

static void job_yield(struct job *job)
{
    tacho_fiber_switch(NULL);
    swapcontext(&job->context, job->scheduler);
}

static void job_serve(struct job *job)
{
    TACHO_ZONE("request");
    for (int step = 0; step < STEPS; step++) {
        for (volatile long i = 0; i < 5000000; i++) {
        }
        TACHO_ZONE("wait for reply");
        job_yield(job);
    }
}

static void job_main(int index)
{
    job_serve(&jobs[index]);
    jobs[index].is_done = true;
    job_yield(&jobs[index]);
}

static void *scheduler_main(void *name)
{
    TACHO_THREAD(name);
    ucontext_t scheduler;
    for (struct job *job; (job = queue_take()) != NULL;) {
        job->scheduler = &scheduler;
        tacho_fiber_switch(job->fiber);
        swapcontext(&scheduler, &job->context);
        if (job->is_done)
            tacho_fiber_destroy(job->fiber);
        else
            queue_give(job);
    }
    return NULL;
}

static void job_start(int index)
{
    struct job *job = &jobs[index];
    char name[16];
    (void)snprintf(name, sizeof name, "job %d", index);
    job->fiber = tacho_fiber_create(name);
    getcontext(&job->context);
    job->context.uc_stack = (stack_t){.ss_sp = job->stack, .ss_size = sizeof job->stack};
    makecontext(&job->context, (void (*)(void))job_main, 1, index);
    queue_give(job);
}

int main(void)
{
    for (int i = 0; i < JOBS; i++)
        job_start(i);
    pthread_t second;
    pthread_create(&second, NULL, scheduler_main, "scheduler 2");
    scheduler_main("scheduler 1");
    pthread_join(second, NULL);
    printf("%d jobs ran %u times.\n", JOBS, taken);
    return 0;
}

/* Finding, listing, updating and excluding other threads. Most scenarios check themselves. */
#include "work.h"

#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <tacho.h>
#include <unistd.h>

_Static_assert(offsetof(tacho_thread_info, name) == 56, "released programs read it there");

/* A thread that runs one job at a time for its starter. */
struct worker {
    pthread_t thread;
    tacho_thread_id id;
    pid_t tid;
    void (*job)(void); /* NULL ends it */
    sem_t has_job;
    sem_t is_done;
};

static void semaphore_await(sem_t *semaphore)
{
    while (sem_wait(semaphore) != 0)
        continue;
}

static void *worker_main(void *pointer)
{
    struct worker *worker = pointer;
    worker->id = tacho_thread_register("worker");
    worker->tid = gettid();
    for (;;) {
        sem_post(&worker->is_done);
        semaphore_await(&worker->has_job);
        if (worker->job == NULL)
            return NULL;
        worker->job();
    }
}

static void worker_start(struct worker *worker)
{
    sem_init(&worker->has_job, 0, 0);
    sem_init(&worker->is_done, 0, 0);
    worker->thread = thread_start(worker_main, worker);
    semaphore_await(&worker->is_done);
}

static void worker_give(struct worker *worker, void (*job)(void))
{
    worker->job = job;
    sem_post(&worker->has_job);
}

static void worker_run(struct worker *worker, void (*job)(void))
{
    worker_give(worker, job);
    semaphore_await(&worker->is_done);
}

static void worker_end(struct worker *worker)
{
    worker_give(worker, NULL);
    pthread_join(worker->thread, NULL);
}

static void info_keep(const tacho_thread_info *thread, void *info)
{
    *(tacho_thread_info *)info = *thread;
}

static tacho_thread_info info_of(tacho_thread_id id)
{
    tacho_thread_info info;
    REQUIRE(tacho_thread_visit(id, info_keep, &info));
    return info;
}

static void find_main(void)
{
    REQUIRE(tacho_thread_find(getpid()) != 0 && tacho_thread_find(getpid()) == tacho_thread_main());
}

static void find(void)
{
    struct worker worker;
    worker_start(&worker);
    worker_run(&worker, find_main);
    REQUIRE(tacho_thread_find(worker.tid) == worker.id);
    REQUIRE(!tacho_thread_find(0) && !tacho_thread_find(-1) && !tacho_thread_find(getppid()));
    worker_end(&worker);
    REQUIRE(tacho_thread_find(worker.tid) == 0);
    REQUIRE(!tacho_thread_set_excluded(worker.id, true) && !tacho_thread_is_excluded(worker.id));
    REQUIRE(!tacho_thread_set_excluded(0, true) && !tacho_thread_is_excluded(0));
}

static size_t list_count_named(const tacho_thread_list *list, const char *name)
{
    size_t count = 0;
    for (size_t i = 0; i < list->count; i++)
        count += strcmp(list->threads[i]->name, name) == 0;
    return count;
}

static void list(void)
{
    static struct worker workers[70]; /* more than the registry's first segment */
    for (size_t i = 0; i < 70; i++)
        worker_start(&workers[i]);
    const tacho_thread_list *before = tacho_thread_list_take();
    for (size_t i = 0; i < 70; i++)
        worker_end(&workers[i]);
    tacho_thread_rename("renamed");
    const tacho_thread_list *after = tacho_thread_list_take();
    REQUIRE(before->size == sizeof *before &&
            before->threads[0]->size == sizeof(tacho_thread_info));
    REQUIRE(list_count_named(before, "worker") == 70 && list_count_named(before, "renamed") == 0);
    REQUIRE(list_count_named(after, "worker") == 0 && list_count_named(after, "renamed") == 1);
    tacho_thread_list_free(before);
    tacho_thread_list_free(after);
    tacho_thread_list_free(NULL);
}

/* Counts in the pointer itself, and gives others every chance to come between. */
static void increment(const tacho_thread_info *thread, void **data, void *count)
{
    (void)thread;
    uintptr_t before = (uintptr_t)*data;
    if (before % 16 == 0)
        sched_yield();
    *data = (void *)(before + 1);
    if (count != NULL)
        *(uintptr_t *)count = before + 1;
}

static uintptr_t incremented(tacho_thread_id id)
{
    uintptr_t count = 0;
    REQUIRE(tacho_thread_update(id, increment, &count) == TACHO_UPDATE_DONE);
    return count;
}

static void increment_main(void)
{
    for (int i = 0; i < 500; i++)
        incremented(tacho_thread_main());
}

static void end_the_updated(const tacho_thread_info *thread, void **data, void *worker)
{
    worker_end(worker);
    *data = worker;
    REQUIRE(strcmp(thread->name, "worker") == 0);
}

static void updates(void)
{
    struct worker workers[4];
    for (int i = 0; i < 4; i++)
        worker_start(&workers[i]);
    for (int i = 0; i < 4; i++)
        worker_give(&workers[i], increment_main);
    for (int i = 0; i < 4; i++) {
        semaphore_await(&workers[i].is_done);
        REQUIRE(tacho_thread_update(workers[i].id, end_the_updated, &workers[i]) ==
                TACHO_UPDATE_DONE);
        REQUIRE(tacho_thread_update(workers[i].id, increment, NULL) == TACHO_UPDATE_NO_THREAD);
    }
    REQUIRE(incremented(tacho_thread_self()) == 2001);
    for (int i = 0; i < 8; i++) { /* these take over the entries */
        worker_start(&workers[0]);
        REQUIRE(incremented(workers[0].id) == 1);
        worker_end(&workers[0]);
    }
}

static volatile sig_atomic_t result_in_handler;

static void update_in_handler(int signal)
{
    (void)signal;
    result_in_handler = tacho_thread_update(tacho_thread_self(), NULL, NULL);
}

static void call_everything(const tacho_thread_info *thread, void **data, void *other)
{
    (void)data;
    REQUIRE(tacho_thread_update(thread->id, increment, NULL) == TACHO_UPDATE_NESTED);
    REQUIRE(tacho_thread_update(*(tacho_thread_id *)other, increment, NULL) == TACHO_UPDATE_NESTED);
    REQUIRE(raise(SIGUSR1) == 0 && result_in_handler == TACHO_UPDATE_NESTED);
    tacho_thread_rename("in an update");
    tacho_thread_list_free(tacho_thread_list_take());
    REQUIRE(tacho_thread_set_excluded(thread->id, false) && tacho_start("rate=200") == 0);
    TACHO_MARK("in an update");
}

static void exit_in_update(const tacho_thread_info *thread, void **data, void *unused)
{
    increment(thread, data, NULL);
    pthread_exit(unused);
}

static void exit_in_main_update(void)
{
    tacho_thread_update(tacho_thread_main(), exit_in_update, NULL);
}

static void misuse(void)
{
    struct worker worker;
    worker_start(&worker);
    REQUIRE(signal(SIGUSR1, update_in_handler) != SIG_ERR);
    REQUIRE(tacho_thread_update(tacho_thread_self(), call_everything, &worker.id) ==
            TACHO_UPDATE_DONE);
    REQUIRE(raise(SIGUSR1) == 0 && result_in_handler == TACHO_UPDATE_DONE);
    worker_give(&worker, exit_in_main_update);
    pthread_join(worker.thread, NULL);
    REQUIRE(incremented(tacho_thread_self()) == 2);
}

static void find_main_busy(void)
{
    REQUIRE(tacho_thread_update(tacho_thread_main(), increment, NULL) == TACHO_UPDATE_BUSY);
}

static void await_other_updater(const tacho_thread_info *thread, void **data, void *worker)
{
    (void)thread, (void)data;
    worker_run(worker, find_main_busy);
}

static void deadlock(void)
{
    struct worker worker;
    worker_start(&worker);
    tacho_thread_update(tacho_thread_self(), await_other_updater, &worker);
    worker_run(&worker, increment_main);
    REQUIRE(incremented(tacho_thread_self()) == 501);
    worker_end(&worker);
}

static void child_await(pid_t child)
{
    int status;
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
}

static void child_check_alone(void)
{
    const tacho_thread_list *threads = tacho_thread_list_take();
    REQUIRE(threads->count == 1 && threads->threads[0]->id == tacho_thread_find(gettid()));
    REQUIRE(incremented(tacho_thread_self()) == 1);
}

static void fork_in_update(const tacho_thread_info *thread, void **data, void *child)
{
    *(pid_t *)child = fork();
    increment(thread, data, NULL);
}

static void exclude_main(void)
{
    REQUIRE(tacho_thread_set_excluded(tacho_thread_main(), true));
}

static void forks(void)
{
    struct worker worker;
    worker_start(&worker);
    /* Unless it records, the main thread has not joined yet. */
    worker_run(&worker, exclude_main);
    tacho_impersonate(0);
    REQUIRE(tacho_thread_is_excluded(tacho_thread_self()));
    pid_t child = -1;
    tacho_thread_update(tacho_thread_self(), fork_in_update, &child);
    if (child == 0) {
        child_check_alone();
        REQUIRE(tacho_thread_is_excluded(tacho_thread_self()));
        REQUIRE(tacho_thread_update(worker.id, increment, NULL) == TACHO_UPDATE_NO_THREAD);
        _exit(0);
    }
    child_await(child);
    tacho_thread_include();
    REQUIRE(!tacho_thread_is_excluded(tacho_thread_self()));
    worker_end(&worker);
}

static atomic_bool is_over;

static void *meddler_main(void *unused)
{
    for (unsigned round = 0; !is_over; round++) {
        const tacho_thread_list *threads = tacho_thread_list_take();
        for (size_t i = 0; i < threads->count; i++) {
            const tacho_thread_info *thread = threads->threads[i];
            tacho_thread_id found = tacho_thread_find(thread->tid);
            REQUIRE(found == 0 || found >= thread->id);
            REQUIRE(thread->user_ns + thread->system_ns == thread->cpu_ns);
            REQUIRE(tacho_thread_update(thread->id, increment, NULL) != TACHO_UPDATE_NESTED);
            tacho_thread_set_excluded(thread->id, !tacho_thread_is_excluded(thread->id));
        }
        tacho_thread_list_free(threads);
        usleep(round % 4 * 50);
    }
    return unused;
}

static void *brief_main(void *unused)
{
    TACHO_THREAD("brief");
    for (int i = 0; i < 10; i++) {
        TACHO_ZONE("brief");
        tacho_thread_update(tacho_thread_self(), increment, NULL);
        (i % 2 ? tacho_thread_exclude : tacho_thread_include)();
        TACHO_MARK("brief");
    }
    return unused;
}

static void stress(void)
{
    pthread_t meddlers[] = {thread_start(meddler_main, NULL), thread_start(meddler_main, NULL)};
    for (int round = 0; round < 40; round++) {
        pthread_t threads[4];
        for (int i = 0; i < 4; i++)
            threads[i] = thread_start(brief_main, NULL);
        pid_t child = round % 4 == 0 ? fork() : -1;
        if (child == 0) {
            child_check_alone();
            _exit(0);
        }
        if (round == 20)
            REQUIRE(tacho_start("on") == 0);
        for (int i = 0; i < 4; i++)
            pthread_join(threads[i], NULL);
        if (child > 0)
            child_await(child);
    }
    is_over = true;
    for (int i = 0; i < 2; i++)
        pthread_join(meddlers[i], NULL);
}

static void burn_in_kernel(void)
{
    static char bytes[1 << 16];
    for (uint64_t end_ns = time_ns(CLOCK_THREAD_CPUTIME_ID) + 100000000;
         time_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns;)
        REQUIRE(getrandom(bytes, sizeof bytes, 0) > 0);
}

static void split(void)
{
    tacho_thread_self();
    burn_ms(200);
    burn_in_kernel();
    tacho_thread_info before = info_of(tacho_thread_self());
    struct rusage usage;
    REQUIRE(getrusage(RUSAGE_THREAD, &usage) == 0);
    tacho_thread_info after = info_of(tacho_thread_self());
    double system_ns = 1e9 * (double)usage.ru_stime.tv_sec + 1e3 * (double)usage.ru_stime.tv_usec;
    /* A tick can fall between any two of the three. */
    double slack_ns = 1e7 + (double)(after.cpu_ns - before.cpu_ns);
    REQUIRE(before.user_ns + before.system_ns == before.cpu_ns && before.cpu_ns >= 300000000);
    REQUIRE(__builtin_fabs((double)before.system_ns - system_ns) <= slack_ns);
}

static void zones_leave_open(int count)
{
    tacho_zone outer = TACHO_ZONE_BEGIN("outer");
    for (int i = 0; i < count; i++)
        (void)TACHO_ZONE_BEGIN("left open");
    tacho_zone_end(outer);
}

static void loss_check(const tacho_thread_info *thread, void *expected)
{
    uint64_t abandoned = 0;
    uint64_t all = 0;
    for (size_t i = 0; i < thread->loss_count; i++) {
        all += thread->losses[i].records;
        if (strcmp(thread->losses[i].cause, "zone not ended") == 0)
            abandoned = thread->losses[i].records;
    }
    REQUIRE(abandoned == (uintptr_t)expected && thread->lost_records == all);
}

static void *loser_main(void *count)
{
    TACHO_THREAD((uintptr_t)count == 3 ? "first" : "second");
    REQUIRE(tacho_thread_visit(tacho_thread_self(), loss_check, NULL));
    zones_leave_open((int)(uintptr_t)count);
    REQUIRE(tacho_thread_visit(tacho_thread_self(), loss_check, count));
    return NULL;
}

/* The second takes over the first one's slot, but not its counts. */
static void losses(void)
{
    pthread_join(thread_start(loser_main, (void *)3), NULL);
    usleep(10000);
    pthread_join(thread_start(loser_main, (void *)1), NULL);
}

enum order {
    ORDER_RECORD,
    ORDER_MARK_EXCLUDED,
    ORDER_MARK_INCLUDED,
};

static _Atomic enum order order;
static sem_t has_obeyed;

/* Each change of context makes the thread open its fast paths again. */
static void record_until_over(void)
{
    for (uint64_t turn = 1; !is_over; turn++) {
        enum order given = atomic_exchange(&order, ORDER_RECORD);
        if (given == ORDER_MARK_EXCLUDED) {
            TACHO_ZONE("excluded");
            TACHO_MARK("excluded");
        } else if (given == ORDER_MARK_INCLUDED) {
            TACHO_MARK("included");
        }
        if (given != ORDER_RECORD)
            sem_post(&has_obeyed);
        if (turn % 64 == 0)
            usleep(1);
        tacho_context_set(turn % 2);
        TACHO_ZONE("busy");
    }
}

static void toggles(void)
{
    struct worker worker;
    sem_init(&has_obeyed, 0, 0);
    worker_start(&worker);
    worker_give(&worker, record_until_over);
    for (int i = 0; i < 400; i++) {
        REQUIRE(tacho_thread_set_excluded(worker.id, i % 2 == 0));
        order = i % 2 == 0 ? ORDER_MARK_EXCLUDED : ORDER_MARK_INCLUDED;
        semaphore_await(&has_obeyed);
    }
    is_over = true;
    semaphore_await(&worker.is_done);
    worker_end(&worker);
}

#define PHASE(half)                        \
    static NOINLINE void work_##half(void) \
    {                                      \
        TACHO_ZONE(#half);                 \
        TACHO_MARK(#half);                 \
        burn_ms(80);                       \
    }                                      \
    static NOINLINE void nap_##half(void)  \
    {                                      \
        usleep(150000 + sizeof #half);     \
        KEEP_FRAME();                      \
    }

PHASE(hidden)
PHASE(shown)

static void phases_after(void (*first_job)(void))
{
    struct worker worker;
    worker_start(&worker);
    worker_run(&worker, first_job);
    REQUIRE(tacho_thread_set_excluded(worker.id, true) && tacho_thread_is_excluded(worker.id));
    tacho_thread_info info = info_of(worker.id);
    REQUIRE(info.is_excluded && !info.is_sampled && !info.gives_markers);
    REQUIRE(!tacho_thread_is_excluded(tacho_thread_self()));
    worker_run(&worker, work_hidden);
    worker_run(&worker, nap_hidden);
    REQUIRE(tacho_thread_set_excluded(worker.id, false) && !tacho_thread_is_excluded(worker.id));
    worker_run(&worker, work_shown);
    worker_run(&worker, nap_shown);
    worker_end(&worker);
}

static void phases(void)
{
    phases_after(find_main);
}

static void signals_block(void)
{
    uint64_t all = UINT64_MAX;
    REQUIRE(syscall(SYS_rt_sigprocmask, SIG_BLOCK, &all, NULL, sizeof all) == 0);
}

static void unsignalled(void)
{
    phases_after(signals_block);
}

/* The worker waits for a job throughout. */
static void mid_wait(void)
{
    struct worker worker;
    worker_start(&worker);
    usleep(200000);
    TACHO_MARK("before");
    usleep(100000);
    tacho_thread_set_excluded(worker.id, true);
    usleep(300000);
    TACHO_MARK("during");
    usleep(100000);
    tacho_thread_set_excluded(worker.id, false);
    usleep(300000);
    TACHO_MARK("after");
    usleep(100000);
    worker_end(&worker);
}

SCENARIOS(SCENARIO(find), SCENARIO(list), SCENARIO(updates), SCENARIO(misuse), SCENARIO(deadlock),
          SCENARIO(forks), SCENARIO(stress), SCENARIO(split), SCENARIO(losses), SCENARIO(toggles),
          SCENARIO(phases), SCENARIO(unsignalled), SCENARIO(mid_wait))

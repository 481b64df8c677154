/* Programs whose CPU time is known. Each prints "function nanoseconds" for what it measured. */
#include "work.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static void print_cpu_time(const char *name)
{
    printf("%s %lu\n", name, time_ns(CLOCK_THREAD_CPUTIME_ID));
}

static NOINLINE void large_part(unsigned scale)
{
    spin(50000 * scale);
}

static NOINLINE void small_part(unsigned scale)
{
    spin(20000 * scale);
}

static NOINLINE void kernel_part(unsigned scale)
{
    static char buffer[64 << 10];
    static int zeroes = -1;
    if (zeroes < 0)
        zeroes = open("/dev/zero", O_RDONLY);
    for (unsigned i = 0; i < 3 * scale; i++)
        REQUIRE(read(zeroes, buffer, sizeof buffer) > 0);
}

/* The parts are a few ticks long, so that each edge costs at most a tick of error. */
static void split(void)
{
    void (*const parts[])(unsigned) = {large_part, small_part, kernel_part};
    uint64_t spent_ns[3] = {0};
    for (unsigned round = 0; spent_ns[0] + spent_ns[1] + spent_ns[2] < 3000000000; round++) {
        uint64_t start_ns = time_ns(CLOCK_THREAD_CPUTIME_ID);
        parts[round % 3](2000 + round * 37 % 500);
        spent_ns[round % 3] += time_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
    }
    printf("large_part %lu\nsmall_part %lu\nkernel_part %lu\n", spent_ns[0], spent_ns[1],
           spent_ns[2]);
}

static NOINLINE void *brief_work(void *total_ns)
{
    uint64_t start_ns = time_ns(CLOCK_THREAD_CPUTIME_ID);
    burn_ms(1);
    *(uint64_t *)total_ns += time_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
    return NULL;
}

static NOINLINE void long_work(void)
{
    uint64_t start_ns = time_ns(CLOCK_THREAD_CPUTIME_ID);
    burn_ms(1000);
    printf("long_work %lu\n", time_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns);
}

static void short_threads(void)
{
    uint64_t total_ns = 0;
    for (int i = 0; i < 1000; i++)
        pthread_join(thread_start(brief_work, &total_ns), NULL);
    printf("brief_work %lu\n", total_ns);
    long_work();
}

static void short_processes(void)
{
    uint64_t *total_ns =
        mmap(NULL, sizeof *total_ns, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    REQUIRE(total_ns != MAP_FAILED);
    for (int i = 0; i < 1000; i++) {
        pid_t child = fork();
        if (child == 0)
            _exit(brief_work(total_ns) != NULL);
        REQUIRE(waitpid(child, NULL, 0) == child);
    }
    printf("brief_work %lu\n", *total_ns);
    long_work();
}

static NOINLINE void *between_ticks(void *done)
{
    /* Reading this clock lets the scheduler switch threads at once, and not at the next tick. */
    while (time_ns(CLOCK_THREAD_CPUTIME_ID) < 400000000)
        spin(100000);
    burn_ms(50); /* meets a tick, whose sample makes up for the time before it */
    print_cpu_time("between_ticks");
    *(_Atomic int *)done = 1;
    return NULL;
}

static NOINLINE void at_ticks(_Atomic int *done)
{
    while (!*done)
        spin(100000);
}

static void shares_a_core(void)
{
    core_keep();

    _Atomic int done = 0;
    pthread_t thread = thread_start(between_ticks, (void *)&done);
    at_ticks(&done);
    pthread_join(thread, NULL);
    print_cpu_time("at_ticks");
}

static void signals_block_all(void)
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
}

/* Behind the wrappers' back, so that no sample arrives. */
static void urgent_signal_block(void)
{
    uint64_t mask = UINT64_C(1) << (SIGURG - 1);
    REQUIRE(syscall(SYS_rt_sigprocmask, SIG_BLOCK, &mask, NULL, sizeof mask) == 0);
}

static NOINLINE void *worker(void *unused)
{
    uint64_t start_ns = time_ns(CLOCK_THREAD_CPUTIME_ID);
    burn_ms(600);
    printf("worker %lu\n", time_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns);
    return unused;
}

static void blocks_then_starts_worker(void)
{
    signals_block_all();
    pthread_join(thread_start(worker, NULL), NULL);
}

static void blocks_for_a_while(void)
{
    sigset_t none;
    sigemptyset(&none);
    urgent_signal_block();
    worker(NULL);
    pthread_sigmask(SIG_SETMASK, &none, NULL);
}

static void waits_for_all_signals(void)
{
    sigset_t all;
    sigfillset(&all);
    signals_block_all();
    burn_ms(50);
    REQUIRE(sigtimedwait(&all, NULL, &(struct timespec){0, 1000000}) == -1);
}

static volatile sig_atomic_t urgent_count;

static void on_urgent(int signal)
{
    (void)signal;
    urgent_count++;
}

static void handles_every_signal(void)
{
    for (int number = SIGSTKFLT; number < NSIG; number++)
        (void)signal(number, on_urgent);
    burn_ms(50);
    raise(SIGURG);
    REQUIRE(urgent_count == 1);
}

static void resets_every_signal(void)
{
    for (int number = 1; number < SIGRTMIN; number++)
        signal(number, SIG_DFL);
    worker(NULL);
}

static void polls_without_retry(void)
{
    for (int i = 0; i < 300; i++) {
        burn_ms(1);
        REQUIRE(poll(NULL, 0, 1) == 0);
    }
}

static NOINLINE void recurse(unsigned depth)
{
    if (depth > 0)
        recurse(depth - 1);
    else
        burn_ms(100);
    KEEP_FRAME();
}

static void recurses_deeply(void)
{
    recurse(100000);
}

/* Sleeps until just after a tick, and returns how long one is. */
static uint64_t tick_await_ns(void)
{
    struct timespec tick;
    clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
    uint64_t coarse_ns = time_ns(CLOCK_MONOTONIC_COARSE);
    while (time_ns(CLOCK_MONOTONIC_COARSE) == coarse_ns)
        usleep(100);
    return (uint64_t)tick.tv_nsec;
}

static void calls_between_ticks(void)
{
    for (unsigned round = 0; time_ns(CLOCK_THREAD_CPUTIME_ID) < 500000000; round++) {
        uint64_t length_ns = tick_await_ns() * (round % 4 == 0 ? 3 : 1) / 2;
        FOR_NS(length_ns)
            close(open("/dev/null", O_RDONLY));
    }
    /* Meets a tick, whose sample makes up for the time before it. */
    while (time_ns(CLOCK_THREAD_CPUTIME_ID) < 550000000)
        FOR_MS(10)
            close(open("/dev/null", O_RDONLY));
}

static void *avoid_ticks(void *unused)
{
    while (time_ns(CLOCK_THREAD_CPUTIME_ID) < 300000000) {
        uint64_t length_ns = tick_await_ns() / 2;
        FOR_NS(length_ns)
            spin(1000);
    }
    print_cpu_time("total");
    return unused;
}

/* Runs only around a tick, and is charged the whole of it. */
static void blocks_and_meets_every_tick(void)
{
    sigset_t none;
    sigemptyset(&none);
    urgent_signal_block();
    while (time_ns(CLOCK_THREAD_CPUTIME_ID) < 300000000) {
        uint64_t tick_ns = tick_await_ns();
        usleep((unsigned)(tick_ns / 2000));
        uint64_t coarse_ns = time_ns(CLOCK_MONOTONIC_COARSE);
        while (time_ns(CLOCK_MONOTONIC_COARSE) == coarse_ns)
            spin(1000);
        FOR_NS(tick_ns / 20)
            spin(1000);
    }
    pthread_sigmask(SIG_SETMASK, &none, NULL);
    print_cpu_time("total");
}

static void process_avoids_ticks(void)
{
    avoid_ticks(NULL);
}

static void thread_avoids_ticks(void)
{
    pthread_join(thread_start(avoid_ticks, NULL), NULL);
}

SCENARIOS(SCENARIO(calls_between_ticks), SCENARIO(process_avoids_ticks),
          SCENARIO(thread_avoids_ticks), SCENARIO(split), SCENARIO(short_threads),
          SCENARIO(short_processes), SCENARIO(shares_a_core), SCENARIO(blocks_then_starts_worker),
          SCENARIO(blocks_for_a_while), SCENARIO(waits_for_all_signals),
          SCENARIO(handles_every_signal), SCENARIO(resets_every_signal),
          SCENARIO(polls_without_retry), SCENARIO(blocks_and_meets_every_tick),
          SCENARIO(recurses_deeply))

/* A single-threaded program that waits: lone_waits SCENARIO. It prints a line when it is ready. */
#include <fcntl.h>
#include <poll.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define PLACE static __attribute__((noinline)) void
#define NO_TAIL_CALL __asm__ volatile("")

static int ends[2];
static int timer;
static int zeros;
static int schedule;

static void check(long result)
{
    if (result < 0)
        abort();
}

static void announce(void)
{
    puts("ready");
    check(fflush(stdout));
}

static int64_t clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static int64_t queued_ns(void)
{
    char line[96] = "";
    check(syscall(SYS_pread64, schedule, line, sizeof line - 1, 0));
    return strtoll(line + strcspn(line, " "), NULL, 10);
}

/* A clock that runs only while the thread is neither running nor runnable. */
static int64_t waited_ns(void)
{
    for (;;) {
        int64_t queued = queued_ns();
        int64_t off = clock_ns(CLOCK_MONOTONIC) - clock_ns(CLOCK_THREAD_CPUTIME_ID);
        if (queued == queued_ns())
            return off - queued;
    }
}

PLACE long_sleep(void)
{
    usleep(3000);
    NO_TAIL_CALL;
}

PLACE short_polls(void)
{
    for (int i = 0; i < 4; i++)
        ppoll(NULL, 0, &(struct timespec){.tv_nsec = 500000}, NULL);
}

PLACE short_reads(void)
{
    for (int i = 0; i < 20; i++) {
        uint64_t count;
        timerfd_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 100000}, NULL);
        check(read(timer, &count, sizeof count));
    }
}

PLACE busy_reads(void)
{
    static char page[1 << 18];
    for (int i = 0; i < 100; i++)
        check(read(zeros, page, sizeof page));
}

PLACE raw_sleep(void)
{
    syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = 2000000}, NULL);
    NO_TAIL_CALL;
}

/* Prints how long it waited in each place. */
static void mix(void)
{
    static void (*const PLACES[])(void) = {long_sleep, short_polls, short_reads, raw_sleep,
                                           busy_reads};
    int64_t totals_ns[5] = {0};
    timer = timerfd_create(CLOCK_MONOTONIC, 0);
    zeros = open("/dev/zero", O_RDONLY);
    schedule = open("/proc/self/schedstat", O_RDONLY);
    for (int round = 0; round < 200; round++) {
        for (int i = 0; i < 5; i++) {
            totals_ns[i] -= waited_ns();
            PLACES[i]();
            totals_ns[i] += waited_ns();
        }
    }
    for (int i = 0; i < 5; i++)
        printf("%lld ", (long long)totals_ns[i]);
    puts("");
    check(fflush(stdout));
    check(raise(SIGKILL));
}

PLACE await_byte(void)
{
    char byte;
    check(read(ends[0], &byte, 1));
    NO_TAIL_CALL;
}

PLACE await_child(pid_t child)
{
    check(waitpid(child, NULL, 0));
    NO_TAIL_CALL;
}

PLACE await_line(void)
{
    (void)getchar();
    NO_TAIL_CALL;
}

static sigjmp_buf target;

static void on_signal(int signal)
{
    if (signal == SIGUSR2)
        siglongjmp(target, 1);
    check(write(STDOUT_FILENO, "handled\n", 8));
}

int main(int argc, char **argv)
{
    const char *scenario = argc > 1 ? argv[1] : "";
    check(pipe(ends));
    (void)signal(SIGUSR1, on_signal);
    (void)signal(SIGUSR2, on_signal);
    if (strcmp(scenario, "mix") == 0)
        mix();
    if (strcmp(scenario, "hidden") == 0)
        prctl(PR_SET_DUMPABLE, 0);
    pid_t child = strcmp(scenario, "child") == 0 ? fork() : -1;
    if (child == 0)
        pause();
    if (sigsetjmp(target, 1) != 0) {
        announce();
        await_line();
    }
    announce();
    if (child > 0)
        await_child(child);
    else
        await_byte();
    return 0;
}

/* Measures what a sampler takes from a busy thread, far more exactly than timing it can.
 *
 *     bench_interrupted SECONDS [empty]
 *
 * Twenty frames deep, it reads the clock in a loop and adds up the gaps. It prints their share of
 * the time, and the CPU time of the process's other threads as a share too. With `empty` it first
 * starts a 1000 Hz task clock whose handler does nothing.
 */
#include "common/format/clock.h"

#include <fcntl.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    DEPTH = 20,
    GAP_MIN_NS = 500,
    GAP_MAX_NS = 500000, /* a longer one is another process's turn */
};

static volatile sig_atomic_t signal_count;

static void signal_note(int number)
{
    (void)number;
    signal_count++;
}

static bool empty_sampler_start(void)
{
    struct perf_event_attr attributes = {.size = sizeof attributes,
                                         .type = PERF_TYPE_SOFTWARE,
                                         .config = PERF_COUNT_SW_TASK_CLOCK,
                                         .sample_period = 1000000,
                                         .exclude_kernel = true,
                                         .exclude_hv = true};
    int fd = (int)syscall(SYS_perf_event_open, &attributes, 0, -1, -1, 0);
    return fd >= 0 && signal(SIGURG, signal_note) != SIG_ERR && fcntl(fd, F_SETSIG, SIGURG) == 0 &&
           fcntl(fd, F_SETOWN_EX, &(struct f_owner_ex){F_OWNER_TID, gettid()}) == 0 &&
           fcntl(fd, F_SETFL, O_ASYNC) == 0;
}

static __attribute__((noinline)) double gaps_share(int depth, uint64_t duration_ns)
{
    if (depth > 0) {
        volatile double share = gaps_share(depth - 1, duration_ns);
        return share;
    }
    uint64_t gaps_ns = 0;
    uint64_t before_ns = clock_ns(CLOCK_MONOTONIC);
    for (uint64_t counted_ns = 0; counted_ns < duration_ns;) {
        uint64_t gap_ns = clock_ns(CLOCK_MONOTONIC) - before_ns;
        before_ns += gap_ns;
        counted_ns += gap_ns < GAP_MAX_NS ? gap_ns : 0;
        gaps_ns += gap_ns > GAP_MIN_NS && gap_ns < GAP_MAX_NS ? gap_ns : 0;
    }
    return (double)gaps_ns / (double)duration_ns;
}

static double others_cpu_ns(void)
{
    return (double)clock_ns(CLOCK_PROCESS_CPUTIME_ID) - (double)clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

int main(int argc, char **argv)
{
    if (argc < 2 || (argc > 2 && !empty_sampler_start())) {
        perror("cannot start the task clock");
        return EXIT_FAILURE;
    }
    double duration_ns = 1e9 * strtod(argv[1], NULL);
    gaps_share(DEPTH, (uint64_t)duration_ns / 10);
    double others_ns = others_cpu_ns();
    double share = gaps_share(DEPTH, (uint64_t)duration_ns);
    printf("%f %f\n", share, (others_cpu_ns() - others_ns) / duration_ns);
    return argc > 2 && signal_count == 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

/* The CPU time that Tacho takes in a process with a thousand idle threads, as a part of one core.
 */
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <tacho.h>
#include <time.h>
#include <unistd.h>

enum {
    THREAD_COUNT = 1000,
    SETTLE_S = 2,
    MEASURE_S = 3
};

static const double TARGET_PERCENT = 2;

static void *idle(void *unused)
{
    pause();
    return unused;
}

static double seconds(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static bool cost_measure(const char *settings)
{
    if (tacho_start(settings) != 0) {
        fprintf(stderr, "%s\n", tacho_error());
        return false;
    }
    sleep(SETTLE_S);
    double start_s = seconds(CLOCK_MONOTONIC);
    double used_s = seconds(CLOCK_PROCESS_CPUTIME_ID);
    sleep(MEASURE_S);
    used_s = seconds(CLOCK_PROCESS_CPUTIME_ID) - used_s;
    double percent = 100 * used_s / (seconds(CLOCK_MONOTONIC) - start_s);
    printf("%d idle threads, %-20s %5.2f%% of one core (target: under %.0f%%)\n", THREAD_COUNT,
           settings, percent, TARGET_PERCENT);
    return percent < TARGET_PERCENT;
}

int main(void)
{
    for (int i = 0; i < THREAD_COUNT; i++) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, idle, NULL) != 0) {
            fprintf(stderr, "cannot start %d threads; raise ulimit -u\n", THREAD_COUNT);
            return EXIT_FAILURE;
        }
    }
    bool met = cost_measure("rate=100,wall=off");
    met &= cost_measure("rate=100,wall=on");
    met &= cost_measure("rate=1000,wall=on");
    return met ? EXIT_SUCCESS : EXIT_FAILURE;
}

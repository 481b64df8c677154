#include "measure.h"

#include "common/format/clock.h"

#include <libgen.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    ROUNDS = 301,
    TIMES = 20000,
    MAX_WORKLOADS = 8,
    MAX_THREADS = 2
};

struct trial {
    const struct workload *workloads;
    size_t count;
    pthread_barrier_t barrier;
    _Atomic size_t started;
    double clocks_ns[MAX_THREADS * ROUNDS];
    double ratios[MAX_WORKLOADS][MAX_THREADS * ROUNDS];
};

static size_t repeats;
static double clocks_ns;
static size_t times_per_round = TIMES;

double measure_now_ns(void)
{
    return (double)clock_ns(CLOCK_MONOTONIC);
}

static int doubles_compare(const void *left, const void *right)
{
    double difference = *(const double *)left - *(const double *)right;
    return (difference > 0) - (difference < 0);
}

double median_find(double *values, size_t count)
{
    qsort(values, count, sizeof *values, doubles_compare);
    return values[count / 2];
}

static void clocks_read(size_t times)
{
    for (size_t i = 0; i < times; i++) {
        uint64_t start = clock_counter();
        uint64_t elapsed = clock_counter() - start;
        __asm__ volatile("" : : "r"(elapsed));
    }
}

static double trial_time(struct trial *trial, void (*run)(size_t))
{
    pthread_barrier_wait(&trial->barrier);
    double start_ns = measure_now_ns();
    run(times_per_round);
    return (measure_now_ns() - start_ns) / (double)times_per_round;
}

static void *trial_run(void *state)
{
    struct trial *trial = state;
    size_t first = ROUNDS * trial->started++;
    for (size_t round = first; round < first + ROUNDS; round++) {
        trial->clocks_ns[round] = trial_time(trial, clocks_read);
        for (size_t i = 0; i < trial->count; i++)
            trial->ratios[i][round] =
                trial_time(trial, trial->workloads[i].run) / trial->clocks_ns[round];
    }
    return NULL;
}

bool measure(const struct workload *workloads, size_t count, int thread_count)
{
    static struct trial trial;
    trial = (struct trial){.workloads = workloads, .count = count};
    pthread_t threads[MAX_THREADS];
    pthread_barrier_init(&trial.barrier, NULL, (unsigned)thread_count);
    for (int i = 0; i < thread_count; i++)
        pthread_create(&threads[i], NULL, trial_run, &trial);
    for (int i = 0; i < thread_count; i++)
        pthread_join(threads[i], NULL);
    pthread_barrier_destroy(&trial.barrier);

    size_t rounds = (size_t)thread_count * ROUNDS;
    repeats = rounds * times_per_round;
    clocks_ns = median_find(trial.clocks_ns, rounds);
    bool all_met = true;
    for (size_t i = 0; i < count; i++) {
        double *ratios = trial.ratios[i];
        double ratio = median_find(ratios, rounds);
        double target = workloads[i].target_ratio;
        bool is_met = target == 0 || ratio <= target;
        printf("%-34s %d thread%s %5.1f ns, %.2f x two clock reads (%.2f to %.2f)",
               workloads[i].name, thread_count, thread_count == 1 ? " " : "s", ratio * clocks_ns,
               ratio, ratios[rounds / 4], ratios[rounds * 3 / 4]);
        if (target != 0)
            printf("; target %.2f: %s", target, is_met ? "met" : "MISSED");
        putchar('\n');
        all_met &= is_met;
    }
    return all_met;
}

void measure_shorten(void)
{
    times_per_round = TIMES / 10;
}

double measure_clocks_ns(void)
{
    return clocks_ns;
}

size_t measure_repeats(void)
{
    return repeats;
}

void measure_restart_preloaded(char **argv)
{
    if (getenv("TACHO_BENCH_PRELOADED") != NULL)
        return;
    char path[PATH_MAX] = "";
    char libraries[2 * PATH_MAX];
    if (readlink("/proc/self/exe", path, sizeof path - 1) > 0) {
        (void)snprintf(libraries, sizeof libraries, "%s:%s/../lib/libtacho-preload.so",
                       getenv("LD_PRELOAD") ?: "", dirname(path));
        setenv("LD_PRELOAD", libraries, true);
        setenv("TACHO_BENCH_PRELOADED", "1", true);
        execv("/proc/self/exe", argv);
    }
    perror("cannot start again");
    exit(EXIT_FAILURE);
}

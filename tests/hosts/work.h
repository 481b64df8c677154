/* What the host programs share: burning a known amount of CPU, and choosing a scenario by name. */
#pragma once

#include <pthread.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define NOINLINE __attribute__((noinline))

/* After a call, keeps the caller's frame on the stack. */
#define KEEP_FRAME() __asm__ volatile("" : : : "memory")

#define REQUIRE(condition) require_true(condition, #condition)

static inline void require_true(int condition, const char *text)
{
    if (!condition) {
        fprintf(stderr, "failed: %s\n", text);
        exit(EXIT_FAILURE);
    }
}

static inline uint64_t time_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static inline __attribute__((always_inline)) void spin(unsigned steps)
{
    for (unsigned i = 0; i < steps; i++)
        __asm__ volatile("");
}

/* Uses this much of the thread's CPU time, in the caller's own frame. The CPU clock is read rarely,
 * because each read is a system call and a chance to be switched out between two ticks. */
static inline __attribute__((always_inline)) void burn_ms(unsigned duration_ms)
{
    uint64_t end_ns = time_ns(CLOCK_THREAD_CPUTIME_ID) + duration_ms * UINT64_C(1000000);
    for (uint64_t now_ns; (now_ns = time_ns(CLOCK_THREAD_CPUTIME_ID)) < end_ns;) {
        uint64_t earliest_ns = time_ns(CLOCK_MONOTONIC) + (end_ns - now_ns);
        while (time_ns(CLOCK_MONOTONIC) < earliest_ns)
            spin(100000);
    }
}

/* Keeps the caller, and what it starts from now on, on the core that it is on. */
static inline void core_keep(void)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    REQUIRE(sched_setaffinity(0, sizeof one, &one) == 0);
}

static inline void *competitor(void *unused)
{
    for (;;)
        spin(1000);
    return unused;
}

static inline pthread_t thread_start(void *(*routine)(void *), void *argument)
{
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, routine, argument) == 0);
    return thread;
}

static inline long resident_kib(void)
{
    char line[128];
    long kib = -1;
    FILE *file = fopen("/proc/self/status", "r");
    while (file != NULL && fgets(line, sizeof line, file) != NULL)
        if (strncmp(line, "VmRSS:", 6) == 0)
            kib = strtol(line + 6, NULL, 10);
    REQUIRE(file != NULL && fclose(file) == 0);
    return kib;
}

/* Repeats the statement that follows for this long by the wall clock. */
#define FOR_NS(duration_ns)                                            \
    for (uint64_t until_ns = time_ns(CLOCK_MONOTONIC) + (duration_ns); \
         time_ns(CLOCK_MONOTONIC) < until_ns;)
#define FOR_MS(duration_ms) FOR_NS((duration_ms)*UINT64_C(1000000))

struct scenario {
    const char *name;
    void (*run)(void);
};

/* Defines main(), which runs the function that its first argument names. */
#define SCENARIO(function)  \
    {                       \
#function, function \
    }
#define SCENARIOS(...)                                                      \
    int main(int argc, char **argv)                                         \
    {                                                                       \
        static const struct scenario scenarios[] = {__VA_ARGS__};           \
        for (size_t i = 0; i < sizeof scenarios / sizeof *scenarios; i++) { \
            if (argc > 1 && strcmp(argv[1], scenarios[i].name) == 0) {      \
                scenarios[i].run();                                         \
                return EXIT_SUCCESS;                                        \
            }                                                               \
        }                                                                   \
        fprintf(stderr, "no such scenario\n");                              \
        return EXIT_FAILURE;                                                \
    }

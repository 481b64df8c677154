/* A program for recorders to attach to. For each line of its input it does a fixed amount of work,
 * and prints the seconds that this took. Its argument is a number of idle threads. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static volatile unsigned sink;

static void *idle(void *unused)
{
    pause();
    return unused;
}

static double seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static int compare(const void *left, const void *right)
{
    unsigned a = *(const unsigned *)left;
    unsigned b = *(const unsigned *)right;
    return (a > b) - (a < b);
}

/* The recursion of qsort() gives stacks of many depths. */
static void work(void)
{
    static unsigned numbers[10000];
    unsigned state = 1;
    for (int round = 0; round < 1000; round++) {
        for (size_t i = 0; i < sizeof numbers / sizeof numbers[0]; i++)
            numbers[i] = state = state * 1664525 + 1013904223;
        qsort(numbers, sizeof numbers / sizeof numbers[0], sizeof numbers[0], compare);
        sink = numbers[0];
    }
}

int main(int argc, char **argv)
{
    for (long i = argc > 1 ? strtol(argv[1], NULL, 10) : 0; i > 0; i--) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, idle, NULL) != 0) {
            fprintf(stderr, "cannot start so many threads; raise ulimit -u\n");
            return EXIT_FAILURE;
        }
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    puts("ready");
    while (getchar() == '\n') {
        double start_s = seconds();
        work();
        printf("%f\n", seconds() - start_s);
    }
    return EXIT_SUCCESS;
}

/* Forks children that exit at once, one after another, and prints the seconds that each took.
 * One more child then kills itself, and its PID follows. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static double seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static pid_t child_run(int signal_number)
{
    pid_t child = fork();
    if (child == 0)
        _exit(signal_number != 0 ? raise(signal_number) : EXIT_SUCCESS);
    if (child < 0 || waitpid(child, NULL, 0) != child) {
        perror("fork");
        exit(EXIT_FAILURE);
    }
    return child;
}

int main(int argc, char **argv)
{
    long count = argc == 2 ? strtol(argv[1], NULL, 10) : 0;
    if (count <= 0) {
        fprintf(stderr, "usage: %s COUNT\n", argv[0]);
        return EXIT_FAILURE;
    }
    double start_s = seconds();
    for (long i = 0; i < count; i++)
        child_run(0);
    double each_s = (seconds() - start_s) / (double)count;
    printf("%.9f %d\n", each_s, child_run(SIGKILL));
    return EXIT_SUCCESS;
}

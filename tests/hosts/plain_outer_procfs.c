/* Has a thread of each kind that only /proc can tell apart, and prints the id and name of each.
 * They wait in system calls that no wrapper sees. A child holds the file lock that one wants.
 * With an argument, it hangs in the end. */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    WORK_NS = 500000000
};

static int ending[2];
static volatile unsigned sink;

static void thread_announce(const char *name)
{
    pthread_setname_np(pthread_self(), name);
    printf("%d %s\n", gettid(), name);
}

__attribute__((noinline)) static void *blocked(void *name)
{
    thread_announce(name);
    char byte;
    syscall(SYS_read, ending[0], &byte, 1);
    return name;
}

__attribute__((noinline)) static void *sleeper(void *name)
{
    thread_announce(name);
    while (syscall(SYS_nanosleep, &(struct timespec){.tv_sec = 1000}, NULL) != 0)
        sink++;
    return name;
}

__attribute__((noinline)) static void *locker(void *name)
{
    thread_announce(name);
    syscall(SYS_flock, open("lock", O_RDONLY), LOCK_EX);
    return name;
}

__attribute__((noinline)) static void crunch(void)
{
    for (struct timespec used = {0}; used.tv_sec == 0 && used.tv_nsec < WORK_NS;) {
        for (unsigned i = 0; i < 100000; i++)
            sink = sink * 31 + i;
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    }
}

static pid_t holder_start(void)
{
    int locked[2];
    char byte;
    pid_t pid = pipe(locked) == 0 ? fork() : -1;
    if (pid == 0) {
        close(ending[1]);
        _exit(flock(open("lock", O_RDONLY | O_CREAT, 0600), LOCK_EX) != 0 ||
              write(locked[1], "", 1) != 1 || read(ending[0], &byte, 1) != 0);
    }
    return pid > 0 && read(locked[0], &byte, 1) == 1 ? pid : -1;
}

int main(int argc, char **argv)
{
    (void)argv;
    (void)setvbuf(stdout, NULL, _IOLBF, 0);
    pid_t holder = pipe(ending) == 0 ? holder_start() : -1;
    pthread_t threads[3];
    if (holder < 0 || pthread_create(&threads[0], NULL, blocked, "blocked") != 0 ||
        pthread_create(&threads[1], NULL, locker, "locker") != 0 ||
        pthread_create(&threads[2], NULL, sleeper, "sleeper") != 0)
        return 1;
    printf("%d holder\n", holder);
    thread_announce("main");
    crunch();
    while (argc > 1 && pause() != 0)
        sink++;
    close(ending[1]);
    return pthread_join(threads[0], NULL) != 0 || pthread_join(threads[1], NULL) != 0 ||
           waitpid(holder, NULL, 0) != holder;
}

/* A program that looks for Tacho's thread. Each argument is a step, and some print a number. */
#include <linux/capability.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

int capset(cap_user_header_t header, const struct __user_cap_data_struct *sets);

static void say(long number)
{
    printf("%ld\n", number);
    (void)fflush(stdout);
}

static long thread_count(void)
{
    struct stat status;
    return stat("/proc/self/task", &status) == 0 ? (long)status.st_nlink - 2 : -1;
}

static void *leave(void *unused)
{
    return unused;
}

static void *leave_with_id(void *tid)
{
    *(pid_t *)tid = gettid();
    return NULL;
}

static void *stay(void *unused)
{
    while (pause() != 0)
        continue;
    return unused;
}

static void *exit_raw_after(void *main_thread)
{
    pthread_join(*(pthread_t *)main_thread, NULL);
    syscall(SYS_exit, 9);
    return NULL;
}

static pthread_t start(void *(*routine)(void *), void *argument)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, routine, argument) != 0)
        exit(2);
    return thread;
}

/* The kernel wakes the joiner before it stops counting the thread. */
static void join_until_gone(void)
{
    pid_t tid;
    pthread_join(start(leave_with_id, &tid), NULL);
    while (tgkill(getpid(), tid, 0) == 0)
        sched_yield();
}

/* Prints the threads of the child, and then those of the parent. */
static void fork_and_count(void)
{
    if (fork() == 0) {
        say(thread_count());
        pthread_join(start(leave, NULL), NULL);
        _exit(0);
    }
    int status;
    if (wait(&status) < 0 || status != 0)
        exit(3);
    say(thread_count());
}

static long threads_fill(void)
{
    long count = 0;
    for (pthread_t thread; count < 100 && pthread_create(&thread, NULL, stay, NULL) == 0;)
        count++;
    return count;
}

static void spin(long milliseconds)
{
    clock_t end = clock() + milliseconds * (CLOCKS_PER_SEC / 1000);
    while (clock() < end)
        for (volatile int i = 0; i < 100000; i++)
            continue;
}

static void step_take(const char *step)
{
    static pthread_t main_thread;
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    const struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {{0}};
    if (strcmp(step, "count") == 0) {
        say(thread_count());
    } else if (strcmp(step, "pid") == 0) {
        say(getpid());
    } else if (strcmp(step, "join") == 0) {
        join_until_gone();
    } else if (strcmp(step, "thread") == 0) {
        start(stay, NULL);
    } else if (strcmp(step, "fill") == 0) {
        say(threads_fill());
    } else if (strcmp(step, "fork") == 0) {
        fork_and_count();
    } else if (strcmp(step, "spin") == 0) {
        spin(200);
    } else if (strcmp(step, "forever") == 0) {
        spin(600000);
    } else if (strcmp(step, "read") == 0) {
        say(getchar());
    } else if (strcmp(step, "capset") == 0) {
        say(capset(&header, none));
    } else if (strcmp(step, "raw-capset") == 0) {
        say(syscall(SYS_capset, &header, none));
    } else if (strcmp(step, "keepcaps") == 0) {
        say(prctl(PR_SET_KEEPCAPS, 1));
    } else if (strcmp(step, "setuid") == 0) {
        say(setuid(65534));
    } else if (strcmp(step, "raw-setuid") == 0) {
        say(syscall(SYS_setuid, 65534));
    } else if (strcmp(step, "raw-exit") == 0) {
        syscall(SYS_exit, 7);
    } else if (strcmp(step, "worker-raw-exit") == 0) {
        main_thread = pthread_self();
        start(exit_raw_after, &main_thread);
        pthread_exit(NULL);
    } else {
        exit(4);
    }
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++)
        step_take(argv[i]);
    return 0;
}

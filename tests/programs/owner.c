/* owner ACTION...: relies on what a profiler that opens its files could disturb. It works
 * through a copy of relay.c, which makes Tacho look for .debug_frame if that has no .eh_frame.
 *
 *   lock     locks its own file, as a program does to stay a single instance
 *   full     leaves no descriptor free
 *   threads  works in many threads at once
 *
 * It then works, says "ready", and crashes once its input ends.
 *
 * With -DPLUGIN this is a library that locks the file that LOCKED names as it is loaded.
 */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

static void file_lock(const char *path)
{
    struct flock lock = {.l_type = F_RDLCK};
    if (fcntl(open(path, O_RDONLY), F_SETLK, &lock) != 0)
        exit(2);
}

#ifdef PLUGIN
__attribute__((constructor)) static void plugin_start(void)
{
    file_lock(getenv("LOCKED"));
}
#else
enum {
    THREAD_COUNT = 16
};

void relayed(void **rest);

static pthread_barrier_t barrier;
static void *volatile block;

static __attribute__((noinline)) void leaf(void)
{
    block = malloc(64 << 20);
    for (clock_t end = clock() + CLOCKS_PER_SEC / 10; clock() < end;)
        for (volatile int i = 0; i < 100000; i = i + 1)
            continue;
}

static void *thread_work(void *unused)
{
    pthread_barrier_wait(&barrier);
    relayed((void *[]){(void *)leaf});
    return unused;
}

static void threads_work(void)
{
    pthread_t threads[THREAD_COUNT];
    pthread_barrier_init(&barrier, NULL, THREAD_COUNT);
    for (int i = 0; i < THREAD_COUNT; i++)
        pthread_create(&threads[i], NULL, thread_work, NULL);
    for (int i = 0; i < THREAD_COUNT; i++)
        pthread_join(threads[i], NULL);
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "lock") == 0)
            file_lock(argv[0]);
        if (strcmp(argv[i], "full") == 0)
            setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, 3});
        if (strcmp(argv[i], "threads") == 0)
            threads_work();
    }
    relayed((void *[]){(void *)leaf});
    puts("ready");
    fflush(stdout);
    getchar();
    return *(volatile int *)8;
}
#endif

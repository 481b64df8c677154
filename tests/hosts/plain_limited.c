/* Programs that live within limits on memory, and threads that Tacho must see start. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <threads.h>
#include <unistd.h>

static pthread_barrier_t started;

static void *idle(void *pointer)
{
    pthread_barrier_wait(&started);
    for (;;)
        pause();
    return pointer;
}

static void threads_start(int count)
{
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 64 << 10);
    pthread_barrier_init(&started, NULL, count + 1);
    for (int i = 0; i < count; i++)
        if (pthread_create(&(pthread_t){0}, &small, idle, NULL) != 0)
            exit(1);
    pthread_barrier_wait(&started);
}

/* The most that one mapping can still have. */
static size_t room_mib(void)
{
    size_t mib = 0;
    for (size_t step = 1 << 12; step > 0; step /= 2) {
        void *memory = mmap(NULL, (mib + step) << 20, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (memory != MAP_FAILED)
            munmap(memory, (mib += step) << 20);
    }
    return mib;
}

static long locked_kib(void)
{
    char text[4096] = "";
    FILE *status = fopen("/proc/self/status", "r");
    if (fread(text, 1, sizeof text - 1, status) == 0)
        exit(1);
    (void)fclose(status);
    return strtol(strstr(text, "VmLck:") + strlen("VmLck:"), NULL, 10);
}

static int brief(void *pointer)
{
    (void)pointer;
    return -7;
}

static __attribute__((noinline)) int c11_threads_start(void)
{
    int sum = 0;
    for (int i = 0; i < 5; i++) {
        thrd_t thread;
        int result = 0;
        if (thrd_create(&thread, brief, NULL) == thrd_success)
            (void)thrd_join(thread, &result);
        sum += result;
    }
    return sum;
}

int main(int argc, char **argv)
{
    const char *what = argc > 1 ? argv[1] : "";
    struct rlimit limit = {200 << 20, 300 << 20};
    if (strcmp(what, "threads") == 0) {
        threads_start(150);
        printf("%zu\n", room_mib());
    } else if (strcmp(what, "limits-itself") == 0 && setrlimit(RLIMIT_AS, &limit) == 0) {
        getrlimit(RLIMIT_AS, &limit);
        printf("%zu %lu %lu\n", room_mib(), limit.rlim_cur >> 20, limit.rlim_max >> 20);
        (void)fflush(stdout);
        execl("/bin/grep", "grep", "address space", "/proc/self/limits", NULL);
    } else if (strcmp(what, "locks") == 0) {
        int result = mlockall(MCL_CURRENT | MCL_FUTURE);
        long before_kib = locked_kib();
        void *volatile block = malloc(1 << 20);
        printf("%d %ld %ld\n", result, before_kib, locked_kib() - before_kib);
        free(block);
    } else if (strcmp(what, "locks-too-much") == 0) {
        char *volatile block = malloc(32 << 20);
        mlock(block, 1);
        int result = mlockall(MCL_CURRENT);
        printf("%d %ld\n", result, locked_kib());
        free(block);
    } else if (strcmp(what, "c11") == 0) {
        printf("%d\n", c11_threads_start());
    }
}

/* For each line on standard input, spends time in one known way. It then prints how long that took
 * by its own clocks: elapsed, on a CPU, and queued for one. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

/* `used` keeps the compiler from renaming a function as it specialises it. */
#define STEP __attribute__((noinline, used)) static void

enum {
    WORK_NS = 400000000,
    IDLE_THREADS = 1000,
};

static long long now_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static long long queued_ns(void)
{
    char text[96] = "";
    int fd = open("/proc/thread-self/schedstat", O_RDONLY);
    if (fd < 0 || read(fd, text, sizeof text - 1) <= 0)
        abort();
    close(fd);
    return strtoll(strchr(text, ' '), NULL, 10);
}

STEP compute(long long length_ns)
{
    long long end_ns = now_ns(CLOCK_THREAD_CPUTIME_ID) + length_ns;
    while (now_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns) {
        for (volatile int i = 0; i < 30000; i++) {
        }
    }
}

STEP nap(long length_ns)
{
    nanosleep(&(struct timespec){.tv_nsec = length_ns}, NULL);
}

STEP naps(int count, long length_ns)
{
    for (int i = 0; i < count; i++) {
        compute(length_ns / 2);
        nap(length_ns);
    }
}

STEP read_zeros(void)
{
    static char zeros[4 << 20];
    int fd = open("/dev/zero", O_RDONLY);
    long long end_ns = now_ns(CLOCK_THREAD_CPUTIME_ID) + WORK_NS;
    while (now_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns) {
        if (read(fd, zeros, sizeof zeros) < 0)
            abort();
    }
    close(fd);
}

STEP touch_pages(void)
{
    size_t size_bytes = (size_t)16384 * (size_t)getpagesize();
    volatile char *pages =
        mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise((void *)pages, size_bytes, MADV_NOHUGEPAGE);
    for (size_t at = 0; at < size_bytes; at += (size_t)getpagesize())
        pages[at] = 1;
    munmap((void *)pages, size_bytes);
}

static void *idle(void *unused)
{
    pause();
    return unused;
}

static void act(const char *line)
{
    pthread_t thread;
    if (strcmp(line, "short\n") == 0)
        naps(2000, 150000);
    else if (strcmp(line, "long\n") == 0)
        naps(10, 50000000);
    else if (strcmp(line, "compute\n") == 0)
        compute(WORK_NS);
    else if (strcmp(line, "kernel\n") == 0)
        read_zeros();
    else if (strcmp(line, "faults\n") == 0)
        touch_pages();
    else if (strcmp(line, "stop\n") == 0)
        (void)raise(SIGSTOP);
    for (int i = 0; strcmp(line, "threads\n") == 0 && i < IDLE_THREADS; i++)
        pthread_create(&thread, NULL, idle, NULL);
}

int main(void)
{
    (void)setvbuf(stdout, NULL, _IOLBF, 0);
    puts("ready");
    for (char line[32]; fgets(line, sizeof line, stdin);) {
        long long elapsed = now_ns(CLOCK_MONOTONIC);
        long long cpu = now_ns(CLOCK_THREAD_CPUTIME_ID);
        long long queued = queued_ns();
        act(line);
        printf("%lld %lld %lld\n", now_ns(CLOCK_MONOTONIC) - elapsed,
               now_ns(CLOCK_THREAD_CPUTIME_ID) - cpu, queued_ns() - queued);
    }
    return 7;
}

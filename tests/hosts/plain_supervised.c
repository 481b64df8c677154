/* A program with one thread. It does what each line of its input says, and answers with its PID and
 * the number of threads that the kernel counts. */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static long cpu_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static __attribute__((noinline)) void spin(void)
{
    for (long end_ms = cpu_ms() + 200; cpu_ms() < end_ms;)
        for (volatile int i = 0; i < 200000; i++)
            ;
}

/* System calls that each take some tens of milliseconds, and that no signal cuts short. */
static __attribute__((noinline)) void populate(void)
{
    const size_t size_bytes = (size_t)256 << 20;
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    for (long end_ms = cpu_ms() + 600; cpu_ms() < end_ms;)
        munmap(mmap(NULL, size_bytes, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0),
               size_bytes);
}

int main(void)
{
    for (char line[32]; fgets(line, sizeof line, stdin) != NULL;) {
        if (strcmp(line, "spin\n") == 0)
            spin();
        else if (strcmp(line, "populate\n") == 0)
            populate();
        else if (strcmp(line, "sleep\n") == 0)
            usleep(50000);
        else if (strcmp(line, "hide\n") == 0)
            prctl(PR_SET_DUMPABLE, 0);
        else if (strcmp(line, "rename\n") == 0)
            prctl(PR_SET_NAME, "renamed");
        struct stat tasks;
        if (stat("/proc/self/task", &tasks) != 0)
            return 1;
        printf("%d %d\n", getpid(), (int)tasks.st_nlink - 2);
        (void)fflush(stdout);
    }
    return 0;
}

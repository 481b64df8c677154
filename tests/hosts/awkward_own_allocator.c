/* Has an allocator that is locked across a fork, by handlers registered after Tacho's. The child
 * prints how many threads it has. Allocating under the lock, which would deadlock, exits with 3. */
#include <malloc.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))

void *libc_calloc(size_t count, size_t size) __asm__("__libc_calloc");

static _Thread_local bool holds_lock;

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
EXPORTED void *calloc(size_t count, size_t size)
{
    if (holds_lock)
        _exit(3);
    return libc_calloc(count, size);
}

EXPORTED size_t malloc_usable_size(void *block)
{
    (void)block;
    return 0;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

static void lock(void)
{
    holds_lock = true;
}

static void unlock(void)
{
    holds_lock = false;
}

int main(int argc, char **argv)
{
    pthread_atfork(lock, unlock, unlock);
    if (argc > 1 && strcmp(argv[1], "daemon") == 0) {
        if (daemon(1, 1) != 0)
            return 1;
        puts("detached");
        return 0;
    }
    int status;
    if (fork() != 0)
        return wait(&status) < 0 || status != 0;
    struct stat tasks;
    return stat("/proc/self/task", &tasks) != 0 || printf("%d\n", (int)tasks.st_nlink - 2) < 0;
}

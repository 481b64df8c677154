/* After a line of input, threads fill the kernel's buffers with switches and then end. */
#include <stdio.h>
#include <sys/syscall.h>
#include <tacho.h>
#include <unistd.h>

#include "work.h"

enum {
    WORKERS = 50,
    NAPS = 2000
};

static pthread_barrier_t all_started;

static void *worker(void *tid)
{
    pthread_setname_np(pthread_self(), "worker");
    *(long *)tid = syscall(SYS_gettid);
    pthread_barrier_wait(&all_started);
    for (int i = 0; i < NAPS; i++)
        usleep(1);
    return NULL;
}

int main(void)
{
    pthread_t threads[WORKERS];
    long tids[WORKERS];
    pthread_barrier_init(&all_started, NULL, WORKERS);
    puts("ready");
    fflush(stdout);
    REQUIRE(getchar() == '\n');
    for (int i = 0; i < WORKERS; i++)
        REQUIRE(pthread_create(&threads[i], NULL, worker, &tids[i]) == 0);
    for (int i = 0; i < WORKERS; i++) {
        pthread_join(threads[i], NULL);
        while (syscall(SYS_tgkill, getpid(), tids[i], 0) == 0)
            usleep(100);
    }
    usleep(20000); /* keeps the rounding between two clocks out of the comparison */
    TACHO_MARK("all gone");
    puts("all gone");
    return 0;
}

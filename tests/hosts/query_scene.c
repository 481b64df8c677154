/* Gives every table of `tacho query` a few known rows. */
#include <pthread.h>
#include <tacho.h>
#include <time.h>
#include <unistd.h>

static __attribute__((noinline)) void burn(void)
{
    struct timespec used = {0};
    while (used.tv_sec == 0 && used.tv_nsec < 60000000) {
        for (volatile int i = 0; i < 100000; i++)
            ;
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    }
}

static void *work(void *unused)
{
    pthread_setname_np(pthread_self(), "worker");
    TACHO_ZONE("work");
    burn();
    TACHO_MARK("done");
    return unused;
}

int main(void)
{
    for (int i = 0; i < 10000; i++) {
        TACHO_ZONE("step");
    }
    pthread_t worker;
    pthread_create(&worker, NULL, work, NULL);
    pthread_join(worker, NULL);

    tacho_zone outer = TACHO_ZONE_BEGIN("outer");
    (void)TACHO_ZONE_BEGIN("abandoned");
    tacho_zone_end(outer);

    TACHO_ZONE("unfinished");
    _exit(0);
}

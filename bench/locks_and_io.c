/* What the preload library adds to calls that do not wait, against libc's own functions in the same
 * process. The program starts itself again with the library. */
#include "measure.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <gnu/lib-names.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <tacho.h>
#include <unistd.h>

enum {
    ROUNDS = 101,
    TIMES = 10000,
    LOCK_TARGET_NS = 5,
};

static int zeroes;
static int events;

static void mutex_run(void *function)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    for (int i = 0; i < TIMES; i++) {
        ((__typeof__(&pthread_mutex_lock))function)(&mutex);
        pthread_mutex_unlock(&mutex);
    }
}

static void rwlock_run(void *function)
{
    static pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
    for (int i = 0; i < TIMES; i++) {
        ((__typeof__(&pthread_rwlock_rdlock))function)(&lock);
        pthread_rwlock_unlock(&lock);
    }
}

static void read_run(void *function)
{
    for (int i = 0; i < TIMES; i++)
        ((__typeof__(&read))function)(zeroes, &(char){0}, 1);
}

static void epoll_run(void *function)
{
    for (int i = 0; i < TIMES; i++)
        ((__typeof__(&epoll_wait))function)(events, &(struct epoll_event){0}, 1, 0);
}

/* A target of 0 is none. */
static bool compare(const char *name, void (*run)(void *function), double target_ns)
{
    void *bare = dlsym(dlopen(LIBC_SO, RTLD_NOW), name);
    void *wrapped = dlsym(RTLD_DEFAULT, name);
    double bare_ns[ROUNDS];
    double added_ns[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        double start_ns = measure_now_ns();
        run(bare);
        double middle_ns = measure_now_ns();
        run(wrapped);
        bare_ns[round] = (middle_ns - start_ns) / TIMES;
        added_ns[round] = (measure_now_ns() - middle_ns) / TIMES - bare_ns[round];
    }
    double median_ns = median_find(added_ns, ROUNDS);
    bool is_met = wrapped != bare && (target_ns == 0 || median_ns < target_ns);
    printf("%-24s %6.1f ns, %+5.1f ns with Tacho", name, median_find(bare_ns, ROUNDS), median_ns);
    if (target_ns != 0)
        printf(" (target: under %.0f)", target_ns);
    puts(is_met ? "" : " MISSED");
    return is_met;
}

int main(int argc, char **argv)
{
    (void)argc;
    measure_restart_preloaded(argv);
    if (tacho_start("on") != 0) {
        fprintf(stderr, "%s\n", tacho_error());
        return EXIT_FAILURE;
    }
    zeroes = open("/dev/zero", O_RDONLY);
    events = epoll_create1(0);
    bool met = compare("pthread_mutex_lock", mutex_run, LOCK_TARGET_NS);
    met &= compare("pthread_rwlock_rdlock", rwlock_run, LOCK_TARGET_NS);
    met &= compare("pthread_rwlock_wrlock", rwlock_run, LOCK_TARGET_NS);
    met &= compare("read", read_run, 0);
    met &= compare("epoll_wait", epoll_run, 0);
    return met ? EXIT_SUCCESS : EXIT_FAILURE;
}

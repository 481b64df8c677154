/* Programs that wait for locks, descriptors and time, built as a distribution would build them. */
#undef _FORTIFY_SOURCE
#define _FORTIFY_SOURCE 2 /* NOLINT(bugprone-reserved-identifier) */

#include "work.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <semaphore.h>
#include <stdbool.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <threads.h>
#include <unistd.h>

/* Keeps the compiler from proving a size, so that it calls the fortified variant. */
static volatile size_t one = 1;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t barrier;
static mtx_t c11_mutex;
static sem_t semaphore;
static int ends[2];

/* Past the wrappers, which would record a read that is preempted as slow I/O. */
static bool main_is_asleep(void)
{
    char text[256] = "";
    long file = syscall(SYS_openat, AT_FDCWD, "/proc/self/stat", O_RDONLY);
    REQUIRE(syscall(SYS_read, file, text, sizeof text - 1) > 0 && syscall(SYS_close, file) == 0);
    return strrchr(text, ')')[2] == 'S';
}

static _Atomic int step;

/* Returns once the main thread has been in its next call for 20 ms. No wrapper sees it. */
static void let_main_wait(void)
{
    for (step++; step % 2 != 0 || !main_is_asleep();)
        sched_yield();
    syscall(SYS_nanosleep, &(struct timespec){0, 20000000}, NULL);
}

static void await_helper(void)
{
    while (step % 2 == 0)
        sched_yield();
    step++;
}

static void *hold_locks(void *unused)
{
    pthread_setname_np(pthread_self(), "hoarder");
    pthread_mutex_lock(&mutex);
    let_main_wait();
    pthread_mutex_unlock(&mutex);
    pthread_rwlock_wrlock(&rwlock);
    let_main_wait();
    pthread_rwlock_unlock(&rwlock);
    pthread_rwlock_rdlock(&rwlock);
    let_main_wait();
    pthread_rwlock_unlock(&rwlock);
    REQUIRE(mtx_lock(&c11_mutex) == thrd_success);
    let_main_wait();
    REQUIRE(mtx_unlock(&c11_mutex) == thrd_success);
    let_main_wait();
    sem_post(&semaphore);
    let_main_wait();
    pthread_cond_signal(&condition);
    return unused;
}

static NOINLINE void want_locks(void)
{
    await_helper();
    REQUIRE(pthread_mutex_lock(&mutex) == 0);
    await_helper();
    REQUIRE(pthread_rwlock_rdlock(&rwlock) == 0 && pthread_rwlock_unlock(&rwlock) == 0);
    await_helper();
    REQUIRE(pthread_rwlock_wrlock(&rwlock) == 0);
    await_helper();
    REQUIRE(mtx_lock(&c11_mutex) == thrd_success);
    await_helper();
    REQUIRE(sem_wait(&semaphore) == 0);
    await_helper();
    /* NOLINTNEXTLINE(bugprone-spuriously-wake-up-functions) */
    REQUIRE(pthread_cond_wait(&condition, &mutex) == 0);
    REQUIRE(usleep(20000) == 0);
}

static void locks(void)
{
    REQUIRE(mtx_init(&c11_mutex, mtx_plain) == thrd_success && sem_init(&semaphore, 0, 0) == 0);
    pthread_t helper = thread_start(hold_locks, NULL);
    want_locks();
    pthread_join(helper, NULL);
    printf("%p\n", (void *)&mutex);
}

static void uncontended(void)
{
    pthread_mutex_t recursive = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    for (int i = 0; i < 1000; i++) {
        REQUIRE(pthread_mutex_lock(&mutex) == 0 && pthread_mutex_unlock(&mutex) == 0);
        REQUIRE(pthread_mutex_lock(&recursive) == 0);
        REQUIRE(pthread_rwlock_wrlock(&rwlock) == 0 && pthread_rwlock_unlock(&rwlock) == 0);
        REQUIRE(pthread_rwlock_rdlock(&rwlock) == 0 && pthread_rwlock_rdlock(&rwlock) == 0);
        REQUIRE(pthread_rwlock_unlock(&rwlock) == 0 && pthread_rwlock_unlock(&rwlock) == 0);
    }
}

static void *answer_late(void *unused)
{
    let_main_wait();
    REQUIRE(syscall(SYS_write, ends[1], "hello", 5) == 5);
    return unused;
}

static NOINLINE void slow_pipe(void)
{
    char data[8];
    REQUIRE(pipe(ends) == 0);
    pthread_t helper = thread_start(answer_late, NULL);
    await_helper();
    REQUIRE(read(ends[0], data, 8 * one) == 5);
    pthread_join(helper, NULL);
}

static void files(void)
{
    char data[8];
    umask(0);
    int fd = open("a file", O_RDWR | O_CREAT, 0640);
    struct stat status;
    REQUIRE(fstat(fd, &status) == 0 && (status.st_mode & 0777) == 0640);
    errno = EDOM;
    REQUIRE(write(fd, "abc", 3) == 3 && writev(fd, &(struct iovec){"de", 2}, 1) == 2);
    REQUIRE(fsync(fd) == 0 && pread(fd, data, 4 * one, 1) == 4 && memcmp(data, "bcde", 4) == 0);
    REQUIRE(errno == EDOM);
    REQUIRE(open("missing", (int)one - 1) == -1 && errno == ENOENT);
    REQUIRE(open((const char *)one, O_RDONLY) == -1 && errno == EFAULT);
    REQUIRE(read(-1, data, one) == -1 && errno == EBADF);
}

static void sockets(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr *any = (struct sockaddr *)&address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    int client = socket(AF_INET, SOCK_STREAM, 0);
    REQUIRE(bind(listener, any, sizeof address) == 0 && listen(listener, 1) == 0);
    REQUIRE(getsockname(listener, any, &(socklen_t){sizeof address}) == 0);
    REQUIRE(connect(client, any, sizeof address) == 0);
    char data[8];
    REQUIRE(send(accept(listener, NULL, NULL), "abc", 3, 0) == 3);
    REQUIRE(recv(client, data, 8 * one, 0) == 3);
    printf("127.0.0.1:%u\n", ntohs(address.sin_port));
}

static void overflow(void)
{
    char data[8];
    REQUIRE(read(-1, data, 9 * one) == -1);
}

static void *die_holding(void *robust)
{
    REQUIRE(pthread_mutex_lock(robust) == 0);
    return NULL;
}

static void failures(void)
{
    pthread_mutex_t checked = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
    REQUIRE(pthread_mutex_lock(&checked) == 0);
    REQUIRE(pthread_mutex_lock(&checked) == EDEADLK);
    REQUIRE(pthread_mutex_lock(&mutex) == 0);
    REQUIRE(pthread_mutex_timedlock(&mutex, &(struct timespec){1, 0}) == ETIMEDOUT);
    REQUIRE(pthread_cond_timedwait(&condition, &mutex, &(struct timespec){0, -1}) == EINVAL);
    REQUIRE(pthread_rwlock_wrlock(&rwlock) == 0 && pthread_rwlock_rdlock(&rwlock) == EDEADLK);
    REQUIRE(sem_init(&semaphore, 0, 0) == 0);
    REQUIRE(sem_timedwait(&semaphore, &(struct timespec){1, 0}) == -1 && errno == ETIMEDOUT);

    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_t robust;
    pthread_mutex_init(&robust, &attributes);
    pthread_join(thread_start(die_holding, &robust), NULL);
    REQUIRE(pthread_mutex_lock(&robust) == EOWNERDEAD && pthread_mutex_unlock(&robust) == 0);
    REQUIRE(pthread_mutex_lock(&robust) == ENOTRECOVERABLE);
}

static void unlock(void *lock)
{
    REQUIRE(pthread_mutex_unlock(lock) == 0);
}

static void *wait_for_ever(void *which)
{
    char data;
    pthread_mutex_lock(&mutex);
    pthread_cleanup_push(unlock, &mutex);
    pthread_barrier_wait(&barrier);
    if (which == &condition)
        pthread_cond_wait(&condition, &mutex); /* NOLINT(bugprone-spuriously-wake-up-functions) */
    else if (which == &semaphore)
        sem_wait(&semaphore);
    else if (which == ends)
        REQUIRE(read(ends[0], &data, 1) == 1);
    else
        poll(NULL, 0, -1);
    pthread_cleanup_pop(1);
    return NULL;
}

static void cancelled(void)
{
    REQUIRE(pipe(ends) == 0 && sem_init(&semaphore, 0, 0) == 0);
    pthread_barrier_init(&barrier, NULL, 2);
    void *const choices[] = {&condition, &semaphore, ends, NULL};
    for (size_t i = 0; i < sizeof choices / sizeof *choices; i++) {
        pthread_t thread = thread_start(wait_for_ever, choices[i]);
        pthread_barrier_wait(&barrier);
        usleep(5000);
        void *result = NULL;
        REQUIRE(pthread_cancel(thread) == 0 && pthread_join(thread, &result) == 0);
        REQUIRE(result == PTHREAD_CANCELED);
        REQUIRE(pthread_mutex_trylock(&mutex) == 0 && pthread_mutex_unlock(&mutex) == 0);
    }
}

#ifdef __x86_64__
int old_timedwait(void **condition, pthread_mutex_t *mutex, const struct timespec *end);
__asm__(".symver old_timedwait,pthread_cond_timedwait@GLIBC_2.2.5");
#endif

/* The old condition is one pointer. The new function would write past it. */
static void old_condition(void)
{
#ifdef __x86_64__
    void *old[8] = {NULL};
    pthread_mutex_lock(&mutex);
    REQUIRE(old_timedwait(old, &mutex, &(struct timespec){1, 0}) == ETIMEDOUT);
    REQUIRE((uintptr_t)old[0] > 4096 && old[1] == NULL);
#endif
}

static void event_loop(void)
{
    struct epoll_event event;
    int fd = epoll_create1(0);
    for (int i = 0; i < 20; i++) {
        REQUIRE(epoll_wait(fd, &event, 1, i == 0 ? 20 : 0) == 0);
        burn_ms(1);
        if (i == 10)
            REQUIRE(poll(NULL, 0, 200) == 0);
    }
}

SCENARIOS(SCENARIO(locks), SCENARIO(uncontended), SCENARIO(slow_pipe), SCENARIO(files),
          SCENARIO(sockets), SCENARIO(overflow), SCENARIO(failures), SCENARIO(cancelled),
          SCENARIO(old_condition), SCENARIO(event_loop))

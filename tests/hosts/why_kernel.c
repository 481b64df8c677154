/* Servers with a few slow requests whose cause lies in the kernel. */
#include "work.h"

#include <fcntl.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <tacho.h>
#include <unistd.h>

enum {
    REQUESTS = 300,
    SLOW_EVERY = 50,
    QUIET_REQUESTS = 1500, /* after each turn of a sibling */
    PLANTED_MS = 60,
    PAGE_BYTES = 4096,
    BUFFER_BYTES = 96 << 20,
};

static sem_t asked;
static atomic_bool is_done;
static char *buffer;

static char *memory_map(size_t size_bytes, int flags)
{
    char *memory =
        mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
    REQUIRE(memory != MAP_FAILED);
    return memory;
}

static void nothing(void)
{
}

/* `prepare` comes before each slow request, and `planted` within it. */
static void serve(void (*prepare)(void), void (*planted)(void))
{
    for (int i = 1; i <= REQUESTS; i++) {
        bool is_slow = i % SLOW_EVERY == 0;
        if (is_slow)
            prepare();
        TACHO_ZONE("request");
        spin(200000);
        if (is_slow)
            planted();
    }
}

/* Page faults. */

static void buffer_renew(void)
{
    if (buffer != NULL)
        munmap(buffer, BUFFER_BYTES);
    buffer = memory_map(BUFFER_BYTES, 0);
    madvise(buffer, BUFFER_BYTES, MADV_NOHUGEPAGE);
}

static NOINLINE void planted_touch(void)
{
    for (size_t at = 0; at < BUFFER_BYTES; at += PAGE_BYTES)
        ((volatile char *)buffer)[at] = 1;
}

static NOINLINE void planted_fill(void)
{
    for (size_t at = 0; at < BUFFER_BYTES; at += 1 << 20) {
        memset(buffer + at, 1, 1 << 20);
        KEEP_FRAME();
    }
}

static NOINLINE void planted_refill(void)
{
    for (int i = 0; i < 8; i++)
        planted_fill();
    KEEP_FRAME();
}

static void child_come_and_go(void)
{
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    REQUIRE(waitpid(child, NULL, 0) == child);
}

static void first_touch(void)
{
    serve(buffer_renew, planted_touch);
}

static void first_fill(void)
{
    serve(buffer_renew, planted_fill);
}

static void copy_on_write(void)
{
    buffer_renew();
    planted_touch();
    serve(child_come_and_go, planted_touch);
}

static void resident_fill(void)
{
    buffer_renew();
    planted_touch();
    serve(nothing, planted_refill);
}

enum {
    FILE_BYTES = 4 << 20
};

static int file;

static void file_evict(void)
{
    madvise(buffer, FILE_BYTES, MADV_DONTNEED);
    posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
}

static NOINLINE void planted_scan(void)
{
    for (size_t at = 0; at < FILE_BYTES; at += PAGE_BYTES)
        (void)((volatile char *)buffer)[at];
}

static void cold_file(void)
{
    file = open("cold", O_RDWR | O_CREAT, 0600);
    REQUIRE(write(file, memory_map(FILE_BYTES, 0), FILE_BYTES) == FILE_BYTES && fsync(file) == 0);
    buffer = mmap(NULL, FILE_BYTES, PROT_READ, MAP_SHARED, file, 0);
    REQUIRE(buffer != MAP_FAILED && madvise(buffer, FILE_BYTES, MADV_RANDOM) == 0);
    serve(file_evict, planted_scan);
}

/* A sibling that takes the mmap lock, or the CPU. */

static void *sibling(void *work)
{
    pthread_setname_np(pthread_self(), "sibling");
    for (;;) {
        while (sem_wait(&asked) != 0)
            continue;
        ((void (*)(void))work)();
        is_done = true;
    }
    return NULL;
}

static void sibling_ask(void)
{
    is_done = false;
    sem_post(&asked);
}

static NOINLINE void planted_populate(void)
{
    munmap(memory_map(BUFFER_BYTES, MAP_POPULATE), BUFFER_BYTES);
    KEEP_FRAME();
}

static NOINLINE void planted_fork(void)
{
    child_come_and_go();
    KEEP_FRAME();
}

static NOINLINE void victim_map(void)
{
    munmap(memory_map(PAGE_BYTES, 0), PAGE_BYTES);
    KEEP_FRAME();
}

static void serve_beside(void (*work)(void))
{
    thread_start(sibling, (void *)work);
    for (int round = 0; round < REQUESTS / SLOW_EVERY; round++) {
        sibling_ask();
        for (int after = 0; after < QUIET_REQUESTS; after += is_done) {
            TACHO_ZONE("request");
            spin(200000);
            victim_map();
        }
    }
}

static void populate(void)
{
    serve_beside(planted_populate);
}

static void sibling_fork(void)
{
    memory_map(6 * (size_t)BUFFER_BYTES, MAP_POPULATE);
    serve_beside(planted_fork);
}

static NOINLINE void planted_hog(void)
{
    burn_ms(PLANTED_MS);
}

static void give_way(void)
{
    sibling_ask();
    while (!is_done)
        sched_yield();
}

static void preempted(void)
{
    core_keep();
    thread_start(sibling, (void *)planted_hog);
    serve(nothing, give_way);
}

/* Stops. A child sends the signals when it is told to. */

static int orders[2];
static atomic_int *stop_count;

static NOINLINE void planted_stop(pid_t pid)
{
    kill(pid, SIGSTOP);
    usleep(2 * PLANTED_MS * 1000);
    ++*stop_count;
    kill(pid, SIGCONT);
    KEEP_FRAME();
}

static void stopper_start(void)
{
    pid_t pid = getpid();
    stop_count = mmap(NULL, PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    REQUIRE(stop_count != MAP_FAILED && pipe(orders) == 0);
    if (fork() != 0)
        return;
    close(orders[1]);
    for (char order; read(orders[0], &order, 1) == 1;)
        planted_stop(pid);
    exit(0);
}

static void until_stopped(void (*pass_time)(void))
{
    int before = *stop_count;
    REQUIRE(write(orders[1], "", 1) == 1);
    while (*stop_count == before)
        pass_time();
}

static void nap(void)
{
    usleep(2000);
}

static void compute_until_stopped(void)
{
    until_stopped(nothing);
}

static void nap_until_stopped(void)
{
    until_stopped(nap);
}

static void stop_computing(void)
{
    stopper_start();
    serve(nothing, compute_until_stopped);
}

static void stop_sleeping(void)
{
    stopper_start();
    serve(nothing, nap_until_stopped);
}

/* With a second thread, always-on has a service thread. */
static void stop_threads(void)
{
    stopper_start();
    thread_start(sibling, (void *)nothing);
    serve(nothing, nap_until_stopped);
}

SCENARIOS(SCENARIO(first_touch), SCENARIO(first_fill), SCENARIO(copy_on_write),
          SCENARIO(resident_fill), SCENARIO(cold_file), SCENARIO(populate), SCENARIO(sibling_fork),
          SCENARIO(preempted), SCENARIO(stop_computing), SCENARIO(stop_sleeping),
          SCENARIO(stop_threads))

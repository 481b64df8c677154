/* Requests that are slow because of what another thread does while it holds a lock. */
#include "chain_harness.h"

#include <linux/futex.h>
#include <malloc.h>
#include <netinet/in.h>
#include <sys/socket.h>

enum {
    HOLDS = 12,
    HOLD_NS = 1500000,
    HOLES = 4000,
    HOLE_BYTES = 9000
};

PLANT(planted_compact)
PLANT(planted_scan)
DELAY(brief_touch, 2)
INNOCENT(look_up)

static pthread_mutex_t locks[4] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER,
                                   PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};

/* The scenario's kind of lock, and what the compactor does under it. */
static void (*table_lock)(void);
static void (*table_unlock)(void);
static void (*compactor_work)(void) = planted_compact;

/* Those who are cued before a slow request, in order. */
static struct actor *cast[4];

static void cast_cue(void)
{
    for (size_t i = 0; i < 4 && cast[i] != NULL; i++)
        cue_give(cast[i]);
}

/* The kernel wakes a futex's waiters in the order in which they came. */
static void cast_line_up(void)
{
    cue_give(cast[0]);
    for (size_t i = 1; i < 4 && cast[i] != NULL; i++) {
        cue_give(cast[i]);
        while (!thread_is_blocked(cast[i]->tid))
            sleep_us(100);
    }
}

static NOINLINE void read_table(__attribute__((unused)) bool is_slow)
{
    table_lock();
    look_up();
    table_unlock();
    KEEP_FRAME();
}

static void compactor_turn(void)
{
    cue_await();
    table_lock();
    cue_done();
    compactor_work();
    table_unlock();
}

/* A request that spins on the holder's core would starve it, which is a cause of another kind. */
static void cores_split(const struct actor *holder)
{
    cpu_set_t others;
    REQUIRE(sched_getaffinity(0, sizeof others, &others) == 0);
    core_keep();
    CPU_CLR(sched_getcpu(), &others);
    if (CPU_COUNT(&others) > 0)
        REQUIRE(sched_setaffinity(holder->tid, sizeof others, &others) == 0);
}

static void serve_behind_compactor(void (*lock)(void), void (*unlock)(void))
{
    table_lock = lock;
    table_unlock = unlock;
    cast[0] = actor_thread("compactor", compactor_turn);
    cores_split(cast[0]);
    serve(cast_cue, read_table);
}

static void mutex_lock(void)
{
    pthread_mutex_lock(&locks[0]);
}

static void mutex_unlock(void)
{
    pthread_mutex_unlock(&locks[0]);
}

static void serve_with_mutex(void (*prepare)(void))
{
    table_lock = mutex_lock;
    table_unlock = mutex_unlock;
    serve(prepare, read_table);
}

static void mutex(void)
{
    serve_behind_compactor(mutex_lock, mutex_unlock);
}

/* cast[0] computes under the last lock. Each of the others holds one, and wants the next. */
static size_t chain_length;

static void chain_turn(void)
{
    cue_await();
    size_t held = chain_length - 1 - (size_t)(self - cast[0]);
    pthread_mutex_lock(&locks[held]);
    cue_done();
    if (self == cast[0]) {
        planted_compact();
    } else {
        pthread_mutex_lock(&locks[held + 1]);
        look_up();
        pthread_mutex_unlock(&locks[held + 1]);
    }
    pthread_mutex_unlock(&locks[held]);
}

static void serve_behind_chain(size_t length)
{
    static const char *const NAMES[] = {"compactor", "indexer", "planner", "router"};
    chain_length = length;
    for (size_t i = 0; i < length; i++)
        cast[i] = actor_thread(NAMES[i], chain_turn);
    serve_with_mutex(cast_cue);
}

static void two_mutexes(void)
{
    serve_behind_chain(2);
}

static void four_mutexes(void)
{
    serve_behind_chain(4);
}

static void follower_turn(void)
{
    cue_await();
    cue_done();
    read_table(false);
}

/* The request is woken by the last follower, which held the lock for a moment only. */
static void convoy(void)
{
    cast[0] = actor_thread("compactor", compactor_turn);
    cast[1] = actor_thread("follower-1", follower_turn);
    cast[2] = actor_thread("follower-2", follower_turn);
    cast[3] = actor_thread("follower-3", follower_turn);
    serve_with_mutex(cast_line_up);
}

static void first_holder_turn(void)
{
    cue_await();
    mutex_lock();
    cue_done();
    brief_touch();
    while (!thread_is_blocked(getpid()))
        sched_yield();
    mutex_unlock();
}

static void second_holder_turn(void)
{
    cue_await();
    cue_done();
    mutex_lock();
    planted_compact();
    mutex_unlock();
}

static void changes_hands(void)
{
    cast[0] = actor_thread("toucher", first_holder_turn);
    cast[1] = actor_thread("compactor", second_holder_turn);
    serve_with_mutex(cast_line_up);
}

static unsigned holds_begun;

static NOINLINE void planted_compact_step(void)
{
    spin_until_request();
    while (!thread_is_blocked(getpid()))
        spin(20000);
    uint64_t end_ns = time_ns(CLOCK_THREAD_CPUTIME_ID) + HOLD_NS;
    while (time_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns)
        spin(100000);
}

static void short_holder_turn(void)
{
    cue_await();
    for (unsigned i = 1; i <= HOLDS; i++) {
        mutex_lock();
        STORE(holds_begun, i);
        if (i == 1)
            cue_done();
        planted_compact_step();
        mutex_unlock();
        sleep_us(100);
    }
}

/* Meets every hold. In between it must not block, or the holder's sleep would be a true cause. */
static NOINLINE void read_rows(bool is_slow)
{
    for (unsigned i = 1; i <= HOLDS; i++) {
        while (is_slow && LOAD(holds_begun) < i)
            spin(100);
        mutex_lock();
        mutex_unlock();
    }
}

static void short_holds(void)
{
    cast[0] = actor_thread("compactor", short_holder_turn);
    cores_split(cast[0]);
    serve(cast_cue, read_rows);
}

NAMED_FUNCTION(planted_back_off, while (LOAD(stage->is_preparing)) sleep_us(100);
               sleep_us(PLANTED_MS * 1000L))

static void holder_sleeps(void)
{
    compactor_work = planted_back_off;
    mutex();
}

static int silent_socket;

/* Nothing arrives, so the chain has nowhere to go from here. */
static NOINLINE void planted_fetch(void)
{
    while (LOAD(stage->is_preparing))
        sleep_us(100);
    char byte;
    FOR_MS(PLANTED_MS - 4)
        REQUIRE(recv(silent_socket, &byte, 1, 0) < 0);
}

static void holder_in_io(void)
{
    struct timeval timeout = {.tv_usec = PLANTED_MS * 1000L};
    silent_socket = socket(AF_INET, SOCK_DGRAM, 0);
    REQUIRE(setsockopt(silent_socket, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) == 0);
    compactor_work = planted_fetch;
    mutex();
}

static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;

static void reader_turn(void)
{
    cue_await();
    pthread_rwlock_rdlock(&rwlock);
    cue_done();
    if (self == cast[1])
        planted_scan();
    else
        brief_touch();
    pthread_rwlock_unlock(&rwlock);
}

static NOINLINE void write_table(__attribute__((unused)) bool is_slow)
{
    pthread_rwlock_wrlock(&rwlock);
    look_up();
    pthread_rwlock_unlock(&rwlock);
    KEEP_FRAME();
}

/* The one to blame is neither the first reader to come nor the last. */
static void writer_behind_readers(void)
{
    cast[0] = actor_thread("reader-1", reader_turn);
    cast[1] = actor_thread("scanner", reader_turn);
    cast[2] = actor_thread("reader-2", reader_turn);
    serve(cast_cue, write_table);
}

static enum {
    FREE,
    HELD,
    CONTENDED
} word;

static NOINLINE void futex_lock(void)
{
    if (__sync_bool_compare_and_swap(&word, FREE, HELD))
        return;
    while (__atomic_exchange_n(&word, CONTENDED, __ATOMIC_SEQ_CST) != FREE)
        syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, CONTENDED, NULL, NULL, 0);
}

static NOINLINE void futex_unlock(void)
{
    if (__atomic_exchange_n(&word, FREE, __ATOMIC_SEQ_CST) == CONTENDED)
        syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}

static void raw_futex(void)
{
    serve_behind_compactor(futex_lock, futex_unlock);
}

static pthread_spinlock_t spinlock;

static void spinlock_lock(void)
{
    pthread_spin_lock(&spinlock);
}

static void spinlock_unlock(void)
{
    pthread_spin_unlock(&spinlock);
}

static void pthread_spin(void)
{
    pthread_spin_init(&spinlock, PTHREAD_PROCESS_PRIVATE);
    serve_behind_compactor(spinlock_lock, spinlock_unlock);
}

/* No link leads to these holders, so their work must stand out against the rest of the run. That
 * has to be long beside the slow time that a preemption puts on the wrong side of the line. */
static void rest_lengthen(void)
{
    request_gap_us = 3000;
}

static NOINLINE void latch_acquire(void)
{
    while (__atomic_exchange_n(&word, HELD, __ATOMIC_SEQ_CST) != FREE) {
        while (LOAD(word) != FREE) {
        }
    }
}

static void latch_release(void)
{
    STORE(word, FREE);
}

static void handwritten_spin(void)
{
    rest_lengthen();
    serve_behind_compactor(latch_acquire, latch_release);
}

static bool is_trimming;

/* Each call holds the arena's lock while it makes a system call for every hole. */
static NOINLINE void planted_trim(void)
{
    while (LOAD(stage->is_preparing))
        malloc_trim(0);
    uint64_t end_ns = time_ns(CLOCK_THREAD_CPUTIME_ID) + PLANTED_MS * UINT64_C(1000000);
    while (time_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns)
        malloc_trim(0);
}

static void trimmer_turn(void)
{
    cue_await();
    STORE(is_trimming, true);
    cue_done();
    planted_trim();
    STORE(is_trimming, false);
}

/* The size is beyond the thread's cache. A request that slips in between two trims tries again. */
static NOINLINE void build_reply(__attribute__((unused)) bool is_slow)
{
    for (;;) {
        void *volatile reply = malloc(4000);
        free(reply);
        if (!LOAD(is_trimming))
            return;
        sched_yield();
    }
}

static void malloc_arena(void)
{
    static void *volatile blocks[2 * HOLES];
    mallopt(M_ARENA_MAX, 1);
    for (size_t i = 0; i < 2 * (size_t)HOLES; i++)
        blocks[i] = malloc(i % 2 ? 200 : HOLE_BYTES);
    for (size_t i = 0; i < 2 * (size_t)HOLES; i += 2)
        free(blocks[i]);
    cast[0] = actor_thread("trimmer", trimmer_turn);
    cores_split(cast[0]);
    rest_lengthen();
    serve(cast_cue, build_reply);
}

CHAIN_SCENARIOS(SCENARIO(mutex), SCENARIO(two_mutexes), SCENARIO(four_mutexes), SCENARIO(convoy),
                SCENARIO(changes_hands), SCENARIO(short_holds), SCENARIO(holder_sleeps),
                SCENARIO(holder_in_io), SCENARIO(writer_behind_readers), SCENARIO(raw_futex),
                SCENARIO(pthread_spin), SCENARIO(handwritten_spin), SCENARIO(malloc_arena))

/* Programs with very many threads, or with little of what a recorder needs. */
#include "deny.h"
#include "work.h"

#include <errno.h>
#include <sys/syscall.h>
#include <tacho.h>
#include <unistd.h>

enum {
    LIVE_THREADS = 2000
};

static void *one_zone(void *barrier)
{
    TACHO_ZONE("in thread");
    if (barrier != NULL)
        pthread_barrier_wait(barrier);
    return NULL;
}

static void short_threads(void)
{
    long early_kib = 0;
    for (int i = 0; i < 100000; i++) {
        pthread_join(thread_start(one_zone, NULL), NULL);
        early_kib = i == 50000 ? resident_kib() : early_kib;
    }
    REQUIRE(resident_kib() - early_kib < 512);
}

static void live_threads(void)
{
    static pthread_t threads[LIVE_THREADS];
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, LIVE_THREADS);
    for (int i = 0; i < LIVE_THREADS; i++)
        threads[i] = thread_start(one_zone, &barrier);
    for (int i = 0; i < LIVE_THREADS; i++)
        pthread_join(threads[i], NULL);
}

static NOINLINE void *work_in_thread(void *unused)
{
    TACHO_ZONE("work");
    burn_ms(100);
    return unused;
}

static void work(void)
{
    pthread_t threads[8];
    for (int i = 0; i < 8; i++)
        threads[i] = thread_start(work_in_thread, NULL);
    for (int i = 0; i < 8; i++)
        pthread_join(threads[i], NULL);
    tacho_snapshot("done");
    puts("done");
}

/* Floods once it has read a line. */
static void flood(void)
{
    REQUIRE(puts("ready") >= 0 && fflush(stdout) == 0);
    getchar();
    for (int i = 0; i < 3000000; i++) {
        TACHO_ZONE("flood");
    }
    puts("done");
}

static void say_whether_active(void)
{
    puts(tacho_is_active() ? "active" : "off");
}

/* Denies one system call, and becomes `work`. */
static void deny(unsigned number)
{
    REQUIRE(call_deny(number, EPERM));
    execl("/proc/self/exe", "awkward_resources", "work", NULL);
    REQUIRE(false);
}

#define DENIAL(call)                \
    static void denies_##call(void) \
    {                               \
        deny(SYS_##call);           \
    }
DENIAL(perf_event_open)
DENIAL(process_vm_readv)
DENIAL(timer_create)
DENIAL(close_range)
DENIAL(madvise)
DENIAL(flock)

SCENARIOS(SCENARIO(short_threads), SCENARIO(live_threads), SCENARIO(work), SCENARIO(flood),
          SCENARIO(say_whether_active), SCENARIO(denies_perf_event_open),
          SCENARIO(denies_process_vm_readv), SCENARIO(denies_timer_create),
          SCENARIO(denies_close_range), SCENARIO(denies_madvise), SCENARIO(denies_flock))

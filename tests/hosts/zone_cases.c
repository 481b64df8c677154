/* Zones used rightly, wrongly, and in awkward places. */
#include "work.h"

#include <setjmp.h>
#include <signal.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <tacho.h>
#include <unistd.h>

static void *ticks_emit(void *count)
{
    for (uintptr_t i = 0; i < (uintptr_t)count; i++) {
        TACHO_ZONE("tick");
        TACHO_TOTAL("counted");
    }
    return NULL;
}

static void four_threads(void)
{
    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
        threads[i] = thread_start(ticks_emit, (void *)100000);
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
}

/* Prints the bounds that the clock puts on the zone. */
static void timed(void)
{
    uint64_t before_ns = time_ns(CLOCK_MONOTONIC);
    tacho_zone zone = TACHO_ZONE_BEGIN("sleep");
    uint64_t start_ns = time_ns(CLOCK_MONOTONIC);
    usleep(50000);
    uint64_t end_ns = time_ns(CLOCK_MONOTONIC);
    tacho_zone_end(zone);
    printf("%lu %lu\n", end_ns - start_ns, time_ns(CLOCK_MONOTONIC) - before_ns);
    ticks_emit((void *)100);
}

static NOINLINE void nest(int depth)
{
    TACHO_ZONE("nested");
    if (depth > 1)
        nest(depth - 1);
}

static void deep(void)
{
    nest(1000);
}

static NOINLINE void jump_out(jmp_buf target)
{
    TACHO_ZONE("left");
    longjmp(target, 1);
}

static void mistakes(void)
{
    static jmp_buf target;
    tacho_zone outer = TACHO_ZONE_BEGIN("outer");
    if (setjmp(target) == 0)
        jump_out(target);
    tacho_zone_end(outer);
    tacho_zone_end(outer);
    tacho_zone_end(UINT64_C(0xdeadbeefdeadbeef));
    ticks_emit((void *)10);
}

static volatile sig_atomic_t handler_count;

static void on_alarm(int signal)
{
    (void)signal;
    TACHO_ZONE("handler");
    handler_count++;
}

static void in_handlers(void)
{
    unsigned long count = 0;
    signal(SIGALRM, on_alarm);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 100}, {0, 100}}, NULL);
    for (; handler_count < 500 && count < 2000000; count++)
        ticks_emit((void *)1);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 0}}, NULL);
    printf("%lu %d\n", count, handler_count);
}

static void forks_inside(pid_t (*fork_somehow)(void))
{
    tacho_zone zone = TACHO_ZONE_BEGIN("around");
    ticks_emit((void *)10);
    pid_t child = fork_somehow();
    ticks_emit(child == 0 ? (void *)1000 : (void *)100);
    tacho_zone_end(zone);
    if (child == 0)
        _exit(0);
    int status;
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
}

static void forks(void)
{
    forks_inside(fork);
}

static void forks_without_handlers(void)
{
    forks_inside(_Fork);
}

static void crashes(void)
{
    TACHO_ZONE("doomed");
    ticks_emit((void *)10);
    raise(SIGKILL);
}

static void *outlive_main(void *unused)
{
    usleep(20000);
    printf("buffered until exit");
    return unused;
}

static void main_leaves_first(void)
{
    thread_start(outlive_main, NULL);
    pthread_exit(NULL);
}

/* These three print resident memory before and after much more of the same. */

static void repeat_and_weigh(void (*step)(void), int warm_up, int more)
{
    for (int i = 0; i < warm_up + more; i++) {
        if (i == warm_up)
            printf("%ld ", resident_kib());
        step();
    }
    printf("%ld\n", resident_kib());
}

static void million_zones(void)
{
    ticks_emit((void *)1000000);
}

static void endless_zones(void)
{
    printf("%ld ", resident_kib());
    REQUIRE(tacho_start("size=8M,rate=1000") == 0);
    repeat_and_weigh(million_zones, 2, 8);
}

static void one_thread(void)
{
    pthread_join(thread_start(ticks_emit, (void *)100), NULL);
}

static void endless_threads(void)
{
    REQUIRE(tacho_start("size=2M") == 0);
    repeat_and_weigh(one_thread, 2000, 8000);
}

static void restart(void)
{
    REQUIRE(tacho_start("size=1M,rate=1000") == 0);
    ticks_emit((void *)1000);
    tacho_stop();
}

static void *emit_for_ever(void *unused)
{
    for (;;) {
        ticks_emit((void *)1000);
        usleep(100);
    }
    return unused;
}

static void endless_restarts(void)
{
    thread_start(emit_for_ever, NULL);
    repeat_and_weigh(restart, 200, 1000);
}

static void stops_and_starts(void)
{
    ticks_emit((void *)1);
    tacho_stop();
    ticks_emit((void *)10);
    REQUIRE(tacho_start("rate=fast") == -1);
    puts(tacho_error());
    ticks_emit((void *)100);
    REQUIRE(tacho_start(NULL) == 0);
    ticks_emit((void *)1000);
}

SCENARIOS(SCENARIO(four_threads), SCENARIO(timed), SCENARIO(deep), SCENARIO(mistakes),
          SCENARIO(in_handlers), SCENARIO(forks), SCENARIO(forks_without_handlers),
          SCENARIO(crashes), SCENARIO(main_leaves_first), SCENARIO(endless_zones),
          SCENARIO(endless_threads), SCENARIO(endless_restarts), SCENARIO(stops_and_starts))

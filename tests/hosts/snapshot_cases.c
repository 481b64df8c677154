/* Programs that trigger snapshots. */
#include "work.h"

#include <errno.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <tacho.h>
#include <unistd.h>

static void sleep_ms(unsigned duration_ms)
{
    struct timespec left = {duration_ms / 1000, duration_ms % 1000 * 1000000L};
    while (nanosleep(&left, &left) != 0)
        REQUIRE(errno == EINTR);
}

static void await_input(void)
{
    puts("ready");
    fflush(stdout);
    getchar();
}

static NOINLINE void snapshot_culprit(unsigned duration_ms)
{
    burn_ms(duration_ms);
}

static void request(unsigned duration_ms)
{
    TACHO_ZONE("request");
    if (duration_ms > 0)
        snapshot_culprit(duration_ms);
}

static void one_slow(void)
{
    for (int i = 0; i < 100; i++)
        request(i == 50 ? 300 : 0);
}

static void none_slow(void)
{
    for (int i = 0; i < 100; i++)
        request(0);
}

/* Short enough for the fast path, were there no budget. */
static void barely_slow(void)
{
    for (int i = 0; i < 3; i++) {
        TACHO_TOTAL("step");
        FOR_NS(UINT64_C(110000) * (i == 2))
            continue;
    }
}

static void many_slow(void)
{
    for (int i = 0; i < 100; i++) {
        TACHO_ZONE("request");
        sleep_ms(3);
    }
}

static void hang(void)
{
    TACHO_ZONE("request");
    await_input();
}

static void window(void)
{
    TACHO_MARK("too early");
    sleep_ms(900);
    TACHO_MARK("before");
    REQUIRE(tacho_snapshot("queue \033[31m full"));
    REQUIRE(!tacho_snapshot(NULL));
    TACHO_MARK("after");
    await_input();
    TACHO_MARK("too late");
}

static void quit(void)
{
    TACHO_MARK("last");
    _exit(3);
}

static void flood(void)
{
    for (int i = 0; i < 400000; i++)
        request(0);
    TACHO_MARK("trigger");
    tacho_snapshot("flood");
}

static void flood_after(void)
{
    TACHO_MARK("trigger");
    REQUIRE(tacho_snapshot(NULL));
    for (int i = 0; i < 40000; i++)
        request(0);
    await_input();
}

static void small_files(void)
{
    REQUIRE(setrlimit(RLIMIT_FSIZE, &(struct rlimit){100, 100}) == 0);
    REQUIRE(tacho_snapshot(NULL));
    REQUIRE(tacho_save("saved.tacho") == -1);
}

static void forked(void)
{
    REQUIRE(tacho_snapshot("parent"));
    if (fork() == 0) {
        REQUIRE(tacho_snapshot("child"));
        exit(0);
    }
    int status;
    REQUIRE(wait(&status) > 0 && status == 0);
}

static volatile sig_atomic_t own_signals;

static void on_own_signal(int signal)
{
    own_signals += signal == SIGUSR2;
}

static void own_signal(void)
{
    signal(SIGUSR2, on_own_signal);
    REQUIRE(tacho_start("snapshot_signal=USR2,snapshot_at_exit=on") == 0);
    raise(SIGUSR2);
    REQUIRE(own_signals == 1);
    REQUIRE(tacho_start("snapshot_signal=USR1") == 0 && tacho_start("snapshot_signal=off") == 0);
    REQUIRE(signal(SIGUSR1, SIG_DFL) == SIG_DFL);
}

static void save(void)
{
    REQUIRE(!tacho_snapshot(NULL));
    REQUIRE(tacho_save("early.tacho") == -1 && strstr(tacho_error(), "tacho_start"));
    REQUIRE(tacho_start(NULL) == 0);
    request(50);
    REQUIRE(tacho_save("running.tacho") == 0);
    request(0);
    tacho_stop();
    REQUIRE(tacho_save("stopped.tacho") == 0);
    REQUIRE(tacho_save("no/such.tacho") == -1 && strstr(tacho_error(), "No such file"));
    REQUIRE(tacho_save(".") == -1 && strstr(tacho_error(), "not a regular file"));
    REQUIRE(tacho_save(NULL) == -1);
}

SCENARIOS(SCENARIO(one_slow), SCENARIO(none_slow), SCENARIO(barely_slow), SCENARIO(many_slow),
          SCENARIO(hang), SCENARIO(window), SCENARIO(quit), SCENARIO(flood), SCENARIO(flood_after),
          SCENARIO(small_files), SCENARIO(forked), SCENARIO(own_signal), SCENARIO(save),
          SCENARIO(await_input))

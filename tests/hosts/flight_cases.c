/* Programs that hang, crash, flood or tick, for the flight recorder's commands. */
#include "work.h"

#include <dlfcn.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <tacho.h>
#include <unistd.h>

#ifndef HOT_FUNCTION
#define HOT_FUNCTION chew_on_input
#endif

static void say(const char *line)
{
    puts(line);
    fflush(stdout);
}

static NOINLINE void HOT_FUNCTION(void)
{
    burn_ms(60);
}

static void *get_stuck(void *barrier)
{
    tacho_thread_register("worker");
    TACHO_ZONE("request");
    TACHO_ZONE("parse");
    HOT_FUNCTION();
    pthread_barrier_wait(barrier);
    pause();
    return NULL;
}

static void prepare_to_hang(void)
{
    static pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, 2);
    for (int i = 0; i < 100; i++) {
        TACHO_ZONE("done");
        TACHO_TOTAL("counted");
    }
    thread_start(get_stuck, &barrier);
    pthread_barrier_wait(&barrier);
}

static void hang(void)
{
    TACHO_ZONE("serve");
    prepare_to_hang();
    say("ready");
    getchar();
}

static void crash(void)
{
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    TACHO_ZONE("serve");
    prepare_to_hang();
    raise(SIGSEGV);
}

static void die(void)
{
    raise(SIGKILL);
}

static void old_and_new(void)
{
    TACHO_MARK("old");
    usleep(600000);
    TACHO_MARK("new");
    die();
}

static void zones_make(long count)
{
    for (long i = 0; i < count; i++) {
        TACHO_ZONE("flood");
    }
}

/* Reads counts of zones to make, and answers each with its memory. */
static void flood(void)
{
    say("ready");
    for (char line[32]; fgets(line, sizeof line, stdin) != NULL; fflush(stdout)) {
        zones_make(strtol(line, NULL, 10));
        printf("%ld\n", resident_kib());
    }
}

/* Makes a marker of each line that it reads. */
static void echo(void)
{
    say("ready");
    for (char line[65536]; fgets(line, sizeof line, stdin) != NULL; say("marked")) {
        line[strcspn(line, "\n")] = '\0';
        TACHO_ZONE("read");
        TACHO_MARK_PRINTF("line", "%s", line);
        TACHO_GAUGE("length", strlen(line));
    }
}

/* Reads counts of zones to end that were never begun. */
static void lose(void)
{
    tacho_thread_register("loser");
    tacho_zone ended = TACHO_ZONE_BEGIN("ended");
    tacho_zone_end(ended);
    say("ready");
    for (char line[32]; fgets(line, sizeof line, stdin) != NULL; say("lost")) {
        for (long left = strtol(line, NULL, 10); left > 0; left--)
            tacho_zone_end(ended);
    }
}

/* Changes a limit and loads a library that it never calls, some time after its start. */
static void settle(void)
{
    say("ready");
    getchar();
    REQUIRE(setrlimit(RLIMIT_NOFILE, &(struct rlimit){123, 456}) == 0);
    REQUIRE(dlopen("libresolv.so.2", RTLD_NOW) != NULL);
    for (;;) {
        TACHO_ZONE("tick");
        burn_ms(2);
        usleep(10000);
    }
}

/* A round of 5.5 ms cannot stay between the kernel's ticks at any usual rate. */
static void tick(void)
{
    TACHO_ZONE("serve");
    say("ready");
    for (;;) {
        TACHO_ZONE("tick");
        for (int i = 0; i < 10; i++) {
            TACHO_TOTAL("tock");
        }
        burn_ms(2);
        usleep(3500);
    }
}

static void children(void)
{
    for (int i = 0; i < 60; i++) {
        pid_t child = fork();
        if (child == 0 && i % 3 == 0)
            execlp("env", "env", "-i", "true", NULL);
        if (child == 0)
            _exit(i % 3 - 1);
        REQUIRE(waitpid(child, NULL, 0) == child);
    }
}

static void fail_to_exec(void)
{
    execl("/nonexistent", "x", NULL);
    die();
}

static void give_up(void)
{
    TACHO_ZONE("handler");
    _exit(3);
}

SCENARIOS(SCENARIO(hang), SCENARIO(crash), SCENARIO(die), SCENARIO(old_and_new), SCENARIO(flood),
          SCENARIO(echo), SCENARIO(tick), SCENARIO(children), SCENARIO(fail_to_exec),
          SCENARIO(give_up), SCENARIO(lose), SCENARIO(settle))

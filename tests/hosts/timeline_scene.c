/* Programs whose timelines are awkward to keep in a page: `timeline_scene SCENARIO`. */
#include "work.h"

#include <signal.h>
#include <tacho.h>
#include <unistd.h>

enum {
    DEPTH = 100,
    FLOOD = 500000,
    ROUNDS = 120000,
    SLOW_ROUND = 77777,
};

TACHO_MARKER_TYPE(note, ("Note"), TACHO_TEXT("text"), TACHO_U64("number"));

static pthread_mutex_t table = PTHREAD_MUTEX_INITIALIZER;

static NOINLINE void descend(int depth)
{
    TACHO_ZONE("level");
    if (depth > 1)
        descend(depth - 1);
    KEEP_FRAME();
}

/* It computes, sleeps, and dies inside a zone. */
static void phases(void)
{
    {
        TACHO_ZONE("stall");
        burn_ms(300);
    }
    usleep(100000);
    descend(DEPTH);
    TACHO_MARK_DATA("note", note, "a\tb\n</script>", 7);
    TACHO_ZONE("last words");
    raise(SIGSEGV);
}

/* Its caller stops the recorder between the two lines. */
static void flood(void)
{
    puts("ready");
    fflush(stdout);
    getchar();
    for (int i = 0; i < FLOOD; i++) {
        TACHO_ZONE("drop");
    }
    puts("done");
}

static NOINLINE void update(int round)
{
    TACHO_ZONE("update");
    pthread_mutex_lock(&table);
    if (round % 1000 == 0)
        usleep(300);
    pthread_mutex_unlock(&table);
}

static NOINLINE void parse(int round)
{
    TACHO_ZONE("parse");
    spin(round % 300);
    TACHO_ZONE("token");
}

static void *serve(void *unused)
{
    for (int round = 0; round < ROUNDS; round++) {
        TACHO_ZONE("request");
        parse(round);
        update(round);
        TACHO_GAUGE("round", round);
        if (round == SLOW_ROUND)
            usleep(50000);
    }
    return unused;
}

/* Three threads make more zones and levels than a page holds. */
static void busy(void)
{
    pthread_t others[] = {thread_start(serve, NULL), thread_start(serve, NULL)};
    serve(NULL);
    pthread_join(others[0], NULL);
    pthread_join(others[1], NULL);
}

/* Texts that do not compress. */
static void noise(void)
{
    unsigned seed = 1;
    char text[400] = "";
    for (int i = 0; i < 35000; i++) {
        for (size_t at = 0; at + 1 < sizeof text; at++)
            text[at] = (char)('!' + rand_r(&seed) % 94);
        TACHO_MARK_DATA("note", note, text, i);
    }
}

SCENARIOS(SCENARIO(phases), SCENARIO(flood), SCENARIO(busy), SCENARIO(noise))

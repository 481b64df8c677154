/* Takes every kind of stack from deep in a recursion. */
#include "work.h"

#include <tacho.h>
#include <tacho/uprofiler.h>
#include <unistd.h>

enum {
    LEVELS = 40
};

static NOINLINE void descend(int levels, void (*leaf)(void)) /* NOLINT(misc-no-recursion) */
{
    if (levels > 1)
        descend(levels - 1, leaf);
    else
        leaf();
    KEEP_FRAME();
}

static void *child_main(void *unused)
{
    TACHO_THREAD("child");
    return unused;
}

static NOINLINE void leaf_of_all(void)
{
    static struct NativeStack walked;
    TACHO_MARK_WITH("captured", (.stack = TACHO_STACK_FULL));
    TACHO_MARK_WITH("saved", (.take_stack = tacho_stack_capture(TACHO_STACK_FULL)));
    tacho_stack *buffer = tacho_stack_capture(TACHO_STACK_NONE);
    uprofiler_native_backtrace(NULL, &walked);
    uprofiler_backtrace_into_buffer(&walked, buffer);
    TACHO_MARK_WITH("walked", (.take_stack = buffer));
    tacho_heap_alloc("pool", &walked, 1 << 20);
    pthread_join(thread_start(child_main, NULL), NULL);
    burn_ms(60);
    usleep(150000);
    KEEP_FRAME();
}

static void all(void)
{
    TACHO_ZONE("outer");
    descend(LEVELS, leaf_of_all);
}

static NOINLINE void leaf_that_crashes(void)
{
    __builtin_trap();
}

static void crash(void)
{
    descend(300, leaf_that_crashes);
}

static NOINLINE void leaf_that_marks(void)
{
    TACHO_MARK_WITH("captured", (.stack = TACHO_STACK_FULL));
    KEEP_FRAME();
}

static void changes(void)
{
    const char *settings[] = {"stack_depth=3", "stack_depth=1", "stack_depth=1024"};
    for (int i = 0; i < 3; i++) {
        REQUIRE(tacho_set(settings[i]) == 0);
        descend(LEVELS, leaf_that_marks);
    }
}

static NOINLINE void leaf_that_naps(void)
{
    burn_ms(60);
    usleep(300000);
    KEEP_FRAME();
}

/* The outside recorder is told 1024, and must follow the process. */
static void lowers(void)
{
    REQUIRE(tacho_set("stack_depth=8") == 0);
    descend(LEVELS, leaf_that_naps);
}

static void lasts(void)
{
    REQUIRE(puts("ready") >= 0 && fflush(stdout) == 0);
    for (;;)
        descend(LEVELS, leaf_that_naps);
}

SCENARIOS(SCENARIO(all), SCENARIO(lasts), SCENARIO(crash), SCENARIO(changes), SCENARIO(lowers))

/* A client of the uprofiler interface. The argument names what it does. */
#include "work.h"

#include <dlfcn.h>
#include <math.h>
#include <signal.h>
#include <sys/wait.h>
#include <tacho.h>
#include <tacho/uprofiler.h>
#include <unistd.h>

static struct NativeStack walked;

static void event(const char *name, char phase)
{
    uprofiler_simple_event_marker(name, 'M', phase, 0, NULL, NULL, NULL);
}

static void event_with(const char *name, char phase, const char *key, unsigned char type,
                       unsigned long long value)
{
    uprofiler_simple_event_marker(name, 'S', phase, 1, &key, &type, &value);
}

static unsigned long long bits_of(double number)
{
    unsigned long long bits;
    memcpy(&bits, &number, sizeof bits);
    return bits;
}

static void run_thread(void *(*body)(void *))
{
    pthread_join(thread_start(body, NULL), NULL);
}

static void table(void)
{
    static const char *const members[] = {"register_thread",
                                          "unregister_thread",
                                          "simple_event_marker",
                                          "simple_event_marker_capture_stack",
                                          "simple_event_marker_with_stack",
                                          "backtrace_into_buffer",
                                          "native_backtrace",
                                          "is_active",
                                          "feature_active"};
    void *entries[10] = {0};
    REQUIRE(!uprofiler_get(NULL));
    REQUIRE(uprofiler_get((struct UprofilerFuncPtrs *)entries));
    for (int i = 0; i < 9; i++) {
        char name[64];
        snprintf(name, sizeof name, "uprofiler_%s", members[i]);
        REQUIRE(entries[i] != NULL && entries[i] == dlsym(dlopen(NULL, RTLD_NOW), name));
    }
    REQUIRE(entries[9] == NULL);
    REQUIRE(sizeof walked == 2048 * sizeof(void *) + sizeof(size_t));
}

static void values(void)
{
    char text[] = "copied";
    const char *names[] = {"no", "big", "low", "real", "at", "text", "seventh"};
    const unsigned char types[] = {1, 2, 3, 4, 5, 7, 2};
    unsigned long long bits[] = {
        0xabcdef00, UINT64_MAX, (unsigned long long)-5, bits_of(2.5), 0xbeef, (uintptr_t)text, 7};
    uprofiler_simple_event_marker("all", 'M', 'I', 7, names, types, bits);
    memset(text, 'x', sizeof text - 1);

    event_with("yes", 'I', "value", 1, 0xff01);
    event_with("literal", 'I', "value", 6, (uintptr_t) "a\xff");
    event_with("null", 'I', "value", 6, 0);
    event_with("nan", 'I', "value", 4, bits_of(NAN));
    event_with("unknown", 'I', "value", 42, 1);
    event_with("keyless", 'I', NULL, 2, 1);
    uprofiler_simple_event_marker("negative", '?', 'I', -1, names, types, bits);
    uprofiler_simple_event_marker("no arrays", '\0', 'I', 3, NULL, NULL, NULL);
    uprofiler_simple_event_marker(NULL, 'M', 'I', 0, NULL, NULL, NULL);
}

static void *finish_load(void *unused)
{
    uprofiler_register_thread("finisher", NULL);
    event("load", 'F');
    return unused;
}

static void phases(void)
{
    uprofiler_register_thread("starter", NULL);
    event_with("outer", 'B', "in", 2, 1);
    event("crossing", 'B');
    usleep(2000);
    event_with("outer", 'E', "out", 2, 2);
    event("crossing", 'E');

    event_with("level", 'C', "value", 3, 7);
    event_with("level", 'C', "value", 4, bits_of(2.5));
    uprofiler_simple_event_marker("queue", 'M', 'C', 2, (const char *[]){"in", "out"},
                                  (const unsigned char[]){2, 3}, (unsigned long long[]){3, 4});
    event_with("state", 'C', "value", 6, (uintptr_t) "idle");

    event("load", 'S');
    usleep(2000);
    event("load", 'T');
    run_thread(finish_load);
    for (const char *phase = "SSFF"; *phase; phase++)
        event("overlapping", *phase);

    event("dropped", 'P');
}

static void *register_twice(void *unused)
{
    uprofiler_unregister_thread();
    uprofiler_register_thread("first", (void *)1);
    uprofiler_register_thread("second", NULL);
    uprofiler_unregister_thread();
    uprofiler_register_thread("third", NULL);
    event("here", 'I');
    for (int i = 0; i < 5; i++)
        uprofiler_unregister_thread();
    return unused;
}

NOINLINE static void capture_here(void)
{
    uprofiler_simple_event_marker_capture_stack("captured", 'S', 'I', 0, NULL, NULL, NULL);
    KEEP_FRAME();
}

static void walk_in_handler(int signal)
{
    (void)signal;
    uprofiler_native_backtrace(NULL, &walked);
    KEEP_FRAME();
}

NOINLINE static void get_signalled(void)
{
    raise(SIGUSR1);
    KEEP_FRAME();
}

static void *report_walk(void *unused)
{
    tacho_stack *buffer = tacho_stack_capture(TACHO_STACK_NONE);
    long foreign[32] = {0};
    REQUIRE(uprofiler_backtrace_into_buffer(&walked, buffer) == uprofiler_is_active());
    REQUIRE(!uprofiler_backtrace_into_buffer(&walked, NULL));
    REQUIRE(!uprofiler_backtrace_into_buffer(NULL, buffer));
    for (int i = 0; i < 2; i++)
        uprofiler_simple_event_marker_with_stack("provided", 'S', 'I', 0, NULL, NULL, NULL, buffer);
    uprofiler_simple_event_marker_with_stack("foreign", 'S', 'I', 0, NULL, NULL, NULL, foreign);
    tacho_stack_free(buffer);
    uprofiler_simple_event_marker_with_stack("freed", 'S', 'I', 0, NULL, NULL, NULL, buffer);
    return unused;
}

/* As the sandbox does: walk in a handler, and report from another thread. */
static void stacks(void)
{
    capture_here();
    signal(SIGUSR1, walk_in_handler);
    get_signalled();
    run_thread(report_walk);
}

NOINLINE static void walks(void)
{
    void *caller = __builtin_return_address(0);
    uprofiler_native_backtrace(NULL, &walked);
    size_t depth = walked.mCount;
    REQUIRE(depth >= 3 && walked.mPCs[1] == caller);
    for (size_t i = 1; i < depth; i++)
        REQUIRE((uintptr_t)walked.mSPs[i] > (uintptr_t)walked.mSPs[i - 1]);

    uprofiler_native_backtrace(caller, &walked);
    REQUIRE(walked.mCount == 2 * depth - 1);
    REQUIRE(memcmp(&walked.mPCs[1], &walked.mPCs[depth], (depth - 1) * sizeof(void *)) == 0);
    uprofiler_native_backtrace(&walked, &walked);
    REQUIRE(walked.mCount == 2 * depth - 1);

    void *first_sp = walked.mSPs[0];
    walked.mCount = 1023;
    for (int i = 0; i < 2; i++)
        uprofiler_native_backtrace(NULL, &walked);
    REQUIRE(walked.mCount == 1024 && walked.mSPs[0] == first_sp);
    uprofiler_native_backtrace(NULL, NULL);
}

static void features(void)
{
    printf("%d", uprofiler_is_active());
    for (int bit = 0; bit < 32; bit++)
        if (uprofiler_feature_active((int32_t)(1U << bit)))
            printf(" %d", bit);
    REQUIRE(uprofiler_feature_active(1 << 5 | 1 << 8) == uprofiler_feature_active(1 << 8));
    REQUIRE(!uprofiler_feature_active(0));
}

static void *name_many(void *unused)
{
    for (int i = 0; i < 20000; i++) {
        char name[32];
        snprintf(name, sizeof name, "name %d", i);
        event_with(name, 'I', "number", 2, (unsigned long long)i);
    }
    return unused;
}

/* More names than the catalogue has sites, from two threads at once. */
static void names(void)
{
    pthread_t other = thread_start(name_many, NULL);
    name_many(NULL);
    pthread_join(other, NULL);
    TACHO_MARK("still room");
}

static void forks(void)
{
    event("both", 'I');
    pid_t child = _Fork();
    event("both", 'I');
    event(child == 0 ? "child" : "parent", 'I');
    waitpid(child, NULL, 0);
}

static void mark_with(const char *name, void *buffer)
{
    uprofiler_simple_event_marker_with_stack(name, 'S', 'I', 0, NULL, NULL, NULL, buffer);
}

/* Any address serves as a buffer of Gecko's. */
static char buffers[257];

static void *mark_elsewhere(void *unused)
{
    mark_with("elsewhere", &buffers[2]);
    return unused;
}

NOINLINE static void fill_many(void)
{
    uprofiler_native_backtrace(NULL, &walked);
    for (size_t i = 0; i < sizeof buffers; i++)
        REQUIRE(uprofiler_backtrace_into_buffer(&walked, &buffers[i]));
    mark_with("pushed out", &buffers[0]);
    mark_with("oldest", &buffers[1]);
    run_thread(mark_elsewhere);
    tacho_pause();
    REQUIRE(!uprofiler_backtrace_into_buffer(&walked, &buffers[1]));
    tacho_resume();
    mark_with("stale", &buffers[1]);
}

static void *fill_and_mark(void *unused)
{
    struct NativeStack *stack = calloc(1, sizeof *stack);
    char own[100];
    uprofiler_native_backtrace(NULL, stack);
    for (size_t i = 0; i < 5 * sizeof own; i++) {
        uprofiler_backtrace_into_buffer(stack, &own[i % sizeof own]);
        mark_with("crowded", &own[i * 7 % sizeof own]);
    }
    free(stack);
    return unused;
}

static void crowded_buffers(void)
{
    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
        threads[i] = thread_start(fill_and_mark, NULL);
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
}

/* As a client of Mozilla's first header calls it. */
static void no_category(void)
{
    void (*marker)(const char *, char, int, const char **, const unsigned char *,
                   const unsigned long long *);
    *(void **)&marker = dlsym(RTLD_DEFAULT, "uprofiler_simple_event_marker");
    for (uintptr_t i = 0; i < 2; i++) {
        /* The low half of this pointer arrives as the count, and is positive in one round. */
        const char **names = (const char **)(i << 31 | 8);
        marker("old", 'B', 1, names, (const unsigned char[]){6}, (unsigned long long[]){6});
    }
}

static void events(void)
{
    values();
    phases();
    stacks();
    run_thread(register_twice);
}

SCENARIOS(SCENARIO(table), SCENARIO(events), SCENARIO(walks), SCENARIO(features), SCENARIO(names),
          SCENARIO(forks), SCENARIO(fill_many), SCENARIO(crowded_buffers), SCENARIO(no_category))

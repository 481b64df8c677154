/* Scenarios for test_markers.py. */
#include "work.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <tacho.h>
#include <unistd.h>

TACHO_CATEGORY(storage, "Storage", TACHO_COLOR_BLUE);
TACHO_SUBCATEGORY(storage_index, storage, "Index");

TACHO_MARKER_TYPE(integers, ("Integers"), TACHO_I8("i8"), TACHO_I16("i16"), TACHO_I32("i32"),
                  TACHO_I64("i64"), TACHO_ROW("Note", "takes no value"), TACHO_U8("u8"),
                  TACHO_U16("u16"), TACHO_U32("u32"), TACHO_U64("u64"));
TACHO_MARKER_TYPE(others, ("Others"), TACHO_BOOL("bool"), TACHO_DOUBLE("double"),
                  TACHO_POINTER("pointer"), TACHO_DURATION("duration"), TACHO_TEXT("text"),
                  TACHO_TEXT16("text16"), TACHO_ANY("any"));
TACHO_MARKER_TYPE(moment, ("Moment"), TACHO_TIME("at"));
TACHO_MARKER_TYPE(request, ("Request", .category = &tacho_category_network), TACHO_U64("id"),
                  TACHO_TEXT("path"));
TACHO_MARKER_TYPE(reply, ("Reply"), TACHO_I32("status"));
TACHO_MARKER_TYPE(verbose, ("Verbose", .groups = 2), TACHO_I32("n"));
TACHO_MARKER_TYPE(audit, ("Audit", .groups = 4 | 8), TACHO_I32("n"));

enum {
    MIB = 1 << 20
};

static void values(void)
{
    static const tacho_char16 lone[] = {'a', 0xd800, 'b', 0xdc00, 0};
    const char *missing = NULL;
    TACHO_MARK_DATA("min", integers, INT8_MIN, INT16_MIN, INT32_MIN, INT64_MIN, 0, 0, 0, 0);
    TACHO_MARK_DATA("max", integers, INT8_MAX, INT16_MAX, INT32_MAX, INT64_MAX, -1, -1, -1, -1);
    TACHO_MARK_DATA("usual", others, true, 0.1, (void *)0xabc0, -1500, "gr\u00fc\u00df \"x\"",
                    u"\u00e9\U0001F600", tacho_int(-7));
    TACHO_MARK_DATA("odd", others, 256, NAN, (char *)NULL, INT64_MAX, "a\xff\xc3", lone,
                    tacho_text_n("a\0b", 3));
    TACHO_MARK_DATA("null", others, NULL, NULL, NULL, NULL, missing, NULL, tacho_null());
    tacho_time now = tacho_now();
    TACHO_MARK_DATA_WITH("time", (.time = now), moment, now);
    TACHO_MARK_TEXT("text", "");
    errno = ENOENT;
    TACHO_MARK_PRINTF("printf", "%d %s %600s", 7, "x", "end");
    REQUIRE(errno == ENOENT);
}

static tacho_time at_ms(uint64_t base_ns, uint64_t ms)
{
    return tacho_time_from_monotonic(base_ns + ms * 1000000);
}

static void *finish_job(void *unused)
{
    tacho_thread_register("worker");
    TACHO_MARK_WITH("job", (.phase = TACHO_PHASE_END, .thread = TACHO_MAIN_THREAD));
    TACHO_MARK_WITH("taken", (.flow = 42, .ends_flow = true));
    TACHO_MARK_WITH("by id", (.thread = tacho_thread_main()));
    TACHO_MARK_WITH("astray", (.thread = 999999));
    return unused;
}

static void options(void)
{
    uint64_t base = time_ns(CLOCK_MONOTONIC);
    usleep(10000);
    TACHO_MARK_WITH("origin", (.time = at_ms(base, 0)));
    TACHO_MARK_WITH("given", (.since = at_ms(base, 1), .time = at_ms(base, 4)));
    for (unsigned i = 0; i < 2; i++)
        TACHO_MARK_WITH("nested", (.phase = TACHO_PHASE_START, .time = at_ms(base, 1 + i)));
    TACHO_MARK_DATA_WITH("crossed", (.phase = TACHO_PHASE_START, .time = at_ms(base, 3)), request,
                         5, "/a");
    for (unsigned i = 0; i < 2; i++)
        TACHO_MARK_WITH("nested", (.phase = TACHO_PHASE_END, .time = at_ms(base, 5 + i)));
    TACHO_MARK_DATA_WITH("crossed", (.phase = TACHO_PHASE_END, .time = at_ms(base, 9)), reply, 404);
    TACHO_MARK_WITH("unstarted", (.phase = TACHO_PHASE_END));
    TACHO_MARK_WITH("unended", (.phase = TACHO_PHASE_START));

    char name[] = "made now";
    TACHO_MARK_WITH("literal", (.name = name, .context = UINT64_MAX));
    const tacho_category *categories[] = {&storage_index, NULL, &tacho_category_io};
    for (size_t i = 0; i < 3; i++)
        TACHO_MARK_WITH("sorted", (.category = categories[i]));

    TACHO_MARK_WITH("job", (.phase = TACHO_PHASE_START, .flow = 42));
    pthread_join(thread_start(finish_job, NULL), NULL);
}

static NOINLINE tacho_stack *capture_elsewhere(void)
{
    tacho_stack *stack = tacho_stack_capture(TACHO_STACK_FULL);
    KEEP_FRAME();
    return stack;
}

static NOINLINE void stacks(void)
{
    TACHO_ZONE("outer");
    TACHO_MARK("none");
    TACHO_MARK_WITH("full", (.stack = TACHO_STACK_FULL));
    TACHO_MARK_WITH("labels", (.stack = TACHO_STACK_LABELS));
    tacho_stack *stack = capture_elsewhere();
    for (int i = 0; i < 3; i++)
        TACHO_MARK_WITH("borrowed", (.borrow_stack = stack));
    TACHO_MARK_WITH("taken", (.take_stack = stack));

    /* The next stack is put where a freed one was. */
    tacho_stack *again = capture_elsewhere();
    REQUIRE(again == stack);
    tacho_pause();
    TACHO_MARK_WITH("paused", (.take_stack = again));
    tacho_resume();
    REQUIRE(capture_elsewhere() == stack && capture_elsewhere() != stack);
}

static void contexts(void)
{
    {
        char path[] = "/before";
        TACHO_ZONE_DATA_WITH("request", (.context = 7), request, 1, path);
        strcpy(path, "/after");
        TACHO_MARK("inside");
        {
            TACHO_ZONE_WITH("inner", (.context = 8, .category = &storage));
            REQUIRE(tacho_context() == 8);
        }
        TACHO_MARK_WITH("own", (.context = 9));
        TACHO_ZONE("plain");
        burn_ms(60);
    }
    TACHO_MARK("outside");
    REQUIRE(tacho_context_set(10) == 0);
    for (int i = 0; i < 5000; i++) {
        TACHO_ZONE("many");
    }
    tacho_zone open = TACHO_ZONE_BEGIN("open");
    (void)open;
    raise(SIGKILL);
}

/* Text whose every byte depends on its place and on the text's length. */
static void mark_pattern(size_t length)
{
    static char text[MIB + 1];
    for (size_t i = 0; i < length; i++)
        text[i] = (char)('a' + (i + length) % 23);
    TACHO_MARK_DATA("sized", request, length, tacho_text_n(text, length));
}

static void sizes(void)
{
    for (size_t length = 0; length < 70; length++)
        mark_pattern(length);
    for (size_t length = 70; length < 9000; length += 61)
        mark_pattern(length);
    mark_pattern(MIB);
    mark_pattern(MIB + 1);
    TACHO_MARK_PRINTF("printed", "%*s", MIB, "x");
    TACHO_MARK_PRINTF("printed", "%*s", MIB + 1, "x");
    TACHO_MARK("after");
}

static void run_time_types(void)
{
    for (int i = 0; i < 2; i++) {
        char *name = strdup(i == 0 ? "first" : "second");
        tacho_field fields[] = {{.key = name}, {.key = "k"}, {.key = "k"}};
        tacho_marker_type type = {sizeof type, sizeof *fields, .fields = fields, .field_count = 3,
                                  .name = name};
        tacho_marker marker = TACHO_MARKER_INIT(name, NULL, &type);
        tacho_value given[] = {tacho_uint(1), tacho_text("two"), tacho_bool(true), tacho_int(4)};
        tacho_mark(&marker, NULL, given, i == 0 ? 2 : 4);
        free(name);
    }
}

static void groups(void)
{
    TACHO_MARK_DATA("verbose", verbose, 1);
    TACHO_MARK_DATA("audit", audit, 1);
    TACHO_MARK_DATA("always", reply, 1);
}

static void not_evaluated(void)
{
    int count = 0;
    TACHO_MARK_DATA("data", reply, ++count);
    TACHO_MARK_WITH("options", (.flow = (uint64_t)++count));
    TACHO_MARK_PRINTF("printf", "%d", ++count);
    TACHO_ZONE_DATA("zone", reply, ++count);
    TACHO_GAUGE("gauge", ++count);
    TACHO_COUNTER("counter", ++count);
    printf("%d", count);
}

static void *add_up(void *unused)
{
    for (int i = 0; i < 5000; i++) {
        TACHO_COUNTER("live", 3);
        TACHO_COUNTER("live", -2);
    }
    return unused;
}

static void tracks(void)
{
    const double levels[] = {0.5, -2, NAN, 0.25};
    for (size_t i = 0; i < 4; i++)
        TACHO_GAUGE_WITH("load", (.format = TACHO_FORMAT_PERCENTAGE), levels[i]);
    TACHO_COUNTER_WITH("sent", (.format = TACHO_FORMAT_BYTES), 3 << 20);
    pthread_t other = thread_start(add_up, NULL);
    add_up(NULL);
    pthread_join(other, NULL);
}

static void forks(void)
{
    for (uint64_t id = 1; id <= 2; id++) {
        TACHO_MARK_DATA("served", request, id, "/x");
        if (id == 1 && fork() != 0) {
            REQUIRE(wait(NULL) > 0);
            return;
        }
    }
}

static volatile sig_atomic_t handled_count;

static void on_alarm(int number)
{
    TACHO_MARK_DATA_WITH("handler", (.context = 5), request, (uint64_t)number, "from a handler");
    handled_count++;
}

static void interrupted(void)
{
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 100}, {0, 100}}, NULL);
    uint64_t count = 0;
    for (; count < 100000; count++)
        TACHO_MARK_DATA("loop", request, count, "from the loop");
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    printf("%d", handled_count);
}

SCENARIOS(SCENARIO(values), SCENARIO(options), SCENARIO(stacks), SCENARIO(contexts),
          SCENARIO(sizes), SCENARIO(run_time_types), SCENARIO(groups), SCENARIO(not_evaluated),
          SCENARIO(tracks), SCENARIO(forks), SCENARIO(interrupted))

/* One marker for each option, value type and format, named after what it tries. */
#include "work.h"

#include <float.h>
#include <math.h>
#include <tacho.h>
#include <unistd.h>

/* A marker with the one field "v". */
#define ONE(name, field, value)                 \
    do {                                        \
        TACHO_MARKER_TYPE(one, ("One"), field); \
        TACHO_MARK_DATA(name, one, value);      \
    } while (0)

enum {
    MS = 1000000,
    LARGE_BYTES = 1000000
};

static uint64_t origin_ns;

static tacho_time at_ms(int ms)
{
    return tacho_time_from_monotonic(origin_ns + (uint64_t)ms * MS);
}

static void value_types(void)
{
    ONE("i8", TACHO_I8("v"), (int8_t)INT8_MIN);
    ONE("i16", TACHO_I16("v"), (int16_t)INT16_MIN);
    ONE("i32", TACHO_I32("v"), INT32_MIN);
    ONE("i64", TACHO_I64("v"), INT64_C(-9007199254740992));
    ONE("u8", TACHO_U8("v"), (uint8_t)UINT8_MAX);
    ONE("u16", TACHO_U16("v"), (uint16_t)UINT16_MAX);
    ONE("u32", TACHO_U32("v"), UINT32_MAX);
    ONE("u64", TACHO_U64("v"), UINT64_C(9007199254740992));
    ONE("true", TACHO_BOOL("v"), (bool)true);
    ONE("false", TACHO_BOOL("v"), (bool)false);
    ONE("double", TACHO_DOUBLE("v"), 2.5);
    ONE("pointer", TACHO_POINTER("v"), (void *)0xbeef);
    ONE("text", TACHO_TEXT("v"), "naïve 🙂");
    ONE("text16", TACHO_TEXT16("v"), u"naïve 🙂");
    ONE("time", TACHO_TIME("v"), at_ms(0));
    ONE("duration", TACHO_DURATION("v"), 2500000);
    ONE("null", TACHO_ANY("v"), tacho_null());
}

static void formats(void)
{
#define AS(name) "v", .format = TACHO_FORMAT_##name
    ONE("url", TACHO_TEXT(AS(URL)), "https://example.org/a?b=c");
    ONE("file path", TACHO_TEXT(AS(FILE_PATH)), "/var/log/app.log");
    ONE("string", TACHO_U32(AS(STRING)), 1234567U);
    ONE("unique string", TACHO_TEXT(AS(UNIQUE_STRING)), "GET");
    ONE("duration format", TACHO_DOUBLE(AS(DURATION)), 1500.0);
    ONE("time format", TACHO_DOUBLE(AS(TIME)), 1500.0);
    ONE("seconds", TACHO_DOUBLE(AS(SECONDS)), 1.5);
    ONE("milliseconds", TACHO_U32(AS(MILLISECONDS)), 15U);
    ONE("microseconds", TACHO_U32(AS(MICROSECONDS)), 15U);
    ONE("nanoseconds", TACHO_U32(AS(NANOSECONDS)), 15U);
    ONE("bytes", TACHO_U32(AS(BYTES)), 2500000U);
    ONE("percentage", TACHO_DOUBLE(AS(PERCENTAGE)), 0.25);
    ONE("integer", TACHO_DOUBLE(AS(INTEGER)), 1234.0);
    ONE("decimal", TACHO_I32(AS(DECIMAL)), 3);

    ONE("duration in s", TACHO_DURATION(AS(SECONDS)), 25 * MS);
    ONE("duration in ms", TACHO_DURATION(AS(MILLISECONDS)), 25 * MS);
    ONE("duration in us", TACHO_DURATION(AS(MICROSECONDS)), 25 * MS);
    ONE("duration in ns", TACHO_DURATION(AS(NANOSECONDS)), 25 * MS);
}

static void extremes(void)
{
    ONE("i64 min", TACHO_I64("v"), INT64_MIN);
    ONE("i64 max", TACHO_I64("v"), INT64_MAX);
    ONE("u64 max", TACHO_U64("v"), UINT64_MAX);
    ONE("past 2^53", TACHO_U64("v"), UINT64_C(9007199254740993));
    ONE("pointer max", TACHO_POINTER("v"), (void *)UINTPTR_MAX);
    ONE("exact double", TACHO_DOUBLE(AS(UNIQUE_STRING)), 0.1 + 0.2);
    ONE("nan", TACHO_DOUBLE("v"), (double)NAN);
    ONE("infinity", TACHO_DOUBLE("v"), (double)INFINITY);
    ONE("-infinity", TACHO_DOUBLE("v"), (double)-INFINITY);
    ONE("invalid utf-8", TACHO_TEXT("v"), "a\xff\xc3z");
    ONE("lone surrogate", TACHO_TEXT16("v"), u"a\xd800z");
    ONE("inner nul", TACHO_TEXT("v"), tacho_text_n("a\0z", 3));
    ONE("null text", TACHO_TEXT("v"), (const char *)NULL);
    ONE("null text16", TACHO_TEXT16("v"), (const tacho_char16 *)NULL);
    ONE("markup", TACHO_TEXT("v"), "</script>\"\\\n\033");

    char *large = malloc(LARGE_BYTES);
    memset(large, 'x', LARGE_BYTES);
    large[LARGE_BYTES - 1] = '!';
    ONE("large", TACHO_TEXT("v"), tacho_text_n(large, LARGE_BYTES));
    free(large);
}

/* tacho_mark() checks nothing, so any value can meet any format. */
static void *every_value_in_every_format(void *unused)
{
    TACHO_THREAD("matrix");
    const struct {
        const char *name;
        tacho_value value;
    } cases[] = {
        {"null", tacho_null()},           {"min", tacho_int(INT64_MIN)},
        {"max", tacho_uint(UINT64_MAX)},  {"bool", tacho_bool(true)},
        {"nan", tacho_double(NAN)},       {"infinity", tacho_double(INFINITY)},
        {"huge", tacho_double(DBL_MAX)},  {"pointer", tacho_pointer((void *)16)},
        {"time", tacho_moment(at_ms(0))}, {"duration", tacho_duration(INT64_MIN)},
        {"text", tacho_text("word\xff")},
    };
    static const char *const keys[] = {"a", "b", "c", "d", "e", "f", "g", "h",
                                       "i", "j", "k", "l", "m", "n", "o"};
    enum {
        COUNT = TACHO_FORMAT_DECIMAL + 1
    };
    tacho_field fields[COUNT];
    for (int i = 0; i < COUNT; i++)
        fields[i] = (tacho_field){.key = keys[i], .format = (tacho_format)i};
    tacho_marker_type type = {sizeof type, sizeof *fields, fields, COUNT, .name = "Matrix"};

    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        tacho_value values[COUNT];
        for (int j = 0; j < COUNT; j++)
            values[j] = cases[i].value;
        tacho_mark(&(tacho_marker)TACHO_MARKER_INIT(cases[i].name, NULL, &type), NULL, values,
                   COUNT);
    }
    return unused;
}

TACHO_CATEGORY(storage, "Storage", TACHO_COLOR_PURPLE);
TACHO_SUBCATEGORY(journal, storage, "Journal");

TACHO_MARKER_TYPE(query,
                  ("Query", .description = "One statement", .category = &storage,
                   .chart_label = "{rows} rows", .tooltip_label = "{marker.name}: {sql}",
                   .table_label = "{rows} from {sql} {unknown}"),
                  TACHO_TEXT("sql", .label = "SQL", .searchable = true),
                  TACHO_ROW("Engine", "SQLite"), TACHO_U32("rows"));

static void types(void)
{
    TACHO_MARK_DATA("select", query, "orders", 1200U);
    TACHO_MARK("untyped");
    TACHO_MARK_TEXT("text marker", "plain words");
    TACHO_MARK_PRINTF("printf marker", "%d of %s", 3, "four");

    TACHO_MARKER_TYPE(network, ("Network", .table_label = "{type} {cause} {a.b}"),
                      TACHO_TEXT("type"), TACHO_TEXT("cause"), TACHO_TEXT("innerWindowID"),
                      TACHO_TEXT("a.b"), TACHO_TEXT("context"));
    TACHO_MARK_DATA_WITH("reserved", (.context = 5), network, "t", "c", "w", "dot", "own");

    TACHO_MARKER_TYPE(graphs, ("Graphs"),
                      TACHO_U32("a", .graph = TACHO_GRAPH_LINE, .color = TACHO_COLOR_INK),
                      TACHO_U32("b", .graph = TACHO_GRAPH_BAR, .color = TACHO_COLOR_TEAL),
                      TACHO_U32("c", .graph = TACHO_GRAPH_FILLED_LINE));
    TACHO_MARK_DATA("graphs", graphs, 1U, 2U, 3U);

    static const char *const colors[] = {"grey",   "blue",   "green", "ink",  "magenta",
                                         "orange", "purple", "red",   "teal", "yellow"};
    for (int i = 0; i <= TACHO_COLOR_YELLOW; i++) {
        tacho_field field = {.key = "v", .graph = TACHO_GRAPH_LINE, .color = (tacho_color)i};
        tacho_marker_type type = {sizeof type, sizeof field,      &field,
                                  1,           .name = colors[i], .locations = i < 8 ? 1U << i : 0};
        tacho_value value = tacho_int(i);
        tacho_mark(&(tacho_marker)TACHO_MARKER_INIT(colors[i], NULL, &type), NULL, &value, 1);
    }
}

static void options(void)
{
    TACHO_MARK_WITH("at", (.time = at_ms(0)));
    TACHO_MARK_WITH("interval", (.since = at_ms(1), .time = at_ms(4)));
    TACHO_MARK_WITH("until now", (.since = at_ms(2)));
    TACHO_MARK_WITH("pair", (.phase = TACHO_PHASE_START, .time = at_ms(3)));
    TACHO_MARK_TEXT_WITH("pair", (.phase = TACHO_PHASE_END, .time = at_ms(8)), "result");
    TACHO_MARK_WITH("unended", (.phase = TACHO_PHASE_START, .time = at_ms(5)));
    TACHO_MARK_WITH("unstarted", (.phase = TACHO_PHASE_END, .time = at_ms(6)));
    TACHO_MARK_WITH("literal", (.name = "made \xff"));
    TACHO_MARK_WITH("subcategory", (.category = &journal));
    TACHO_MARK_IN(tacho_category_io, "built-in category");
    TACHO_MARK_WITH("context", (.context = UINT64_MAX));
    TACHO_MARK_WITH("flow starts", (.flow = 0xf10));
}

NOINLINE static tacho_stack *capture_stacks(void)
{
    TACHO_ZONE("label");
    TACHO_MARK_WITH("full stack", (.stack = TACHO_STACK_FULL));
    TACHO_MARK_WITH("label stack", (.stack = TACHO_STACK_LABELS));
    return tacho_stack_capture(TACHO_STACK_FULL);
}

static inline __attribute__((always_inline)) void inlined_below(void);

static inline __attribute__((always_inline)) void inlined_above(void)
{
    TACHO_ZONE("second");
    TACHO_ZONE("third");
    inlined_below();
}

NOINLINE static void open_among_inlined(void)
{
    TACHO_ZONE("first");
    inlined_above();
}

static inline __attribute__((always_inline)) void inlined_below(void)
{
    TACHO_MARK_WITH("inlined stack", (.stack = TACHO_STACK_FULL));
}

static void *helper(void *stack)
{
    TACHO_THREAD("helper");
    TACHO_MARK_WITH("to main", (.thread = TACHO_MAIN_THREAD));
    TACHO_MARK_WITH("flow ends", (.flow = 0xf10, .ends_flow = true));
    TACHO_MARK_WITH("borrowed", (.borrow_stack = stack));
    TACHO_MARK_WITH("taken", (.take_stack = stack));
    return (void *)tacho_thread_self();
}

static void *run_thread(void *(*body)(void *), void *argument)
{
    void *result;
    pthread_join(thread_start(body, argument), &result);
    return result;
}

static void zones(void)
{
    TACHO_ZONE_DATA_WITH("request", (.context = 77), query, "users", 2U);
    TACHO_MARK("inherits");
    burn_ms(60);
}

static void tracks(void)
{
    static const int levels[] = {4, 9, 6};
    for (int i = 0; i < 3; i++) {
        TACHO_GAUGE_WITH("depth", (.color = TACHO_COLOR_RED), levels[i]);
        TACHO_GAUGE("depth", NAN);
        TACHO_COUNTER_WITH("sent", (.format = TACHO_FORMAT_BYTES), 1000 * levels[i]);
        TACHO_GAUGE("balance", levels[i] - 6);
        usleep(10000);
    }
}

int main(void)
{
    TACHO_THREAD("main");
    origin_ns = time_ns(CLOCK_MONOTONIC);
    usleep(10000);

    value_types();
    formats();
    extremes();
    types();
    options();
    open_among_inlined();
    uintptr_t helper_id = (uintptr_t)run_thread(helper, capture_stacks());
    TACHO_MARK_WITH("to helper", (.thread = helper_id));
    run_thread(every_value_in_every_format, NULL);
    zones();
    tracks();
    return 0;
}

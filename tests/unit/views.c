/* What reports say about recordings that are hard to make on demand: with loss, overwritten
 * history, cut stacks or missing files. This file supplies the events in the reader's place. */
#include "model.h"
#include "tool/report/text/section.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

static struct sample_event samples[16];
static size_t sample_count;
static struct zone_event zones[16];
static size_t zone_count;

bool recording_read(struct recording *recording, const struct filter *filter,
                    const struct visitor *visitor, GError **error)
{
    (void)recording, (void)filter, (void)error;
    for (size_t i = 0; i < sample_count; i++)
        visitor->sample(visitor->state, &samples[i]);
    for (size_t i = 0; i < zone_count; i++)
        visitor->zone(visitor->state, &zones[i]);
    sample_count = zone_count = 0;
    return true;
}

static struct sample_event *add_sample(struct recording *model, const char *path,
                                       uint64_t weight_ms)
{
    samples[sample_count] = (struct sample_event){
        model->threads->pdata[0], model_stack(model, path), .weight_ns = weight_ms * 1000000};
    return &samples[sample_count++];
}

/* 100 calls in the totals, of which 3 were recorded, and one more that is open. */
static void add_zones(struct recording *model)
{
    static const struct category other = {.name = "Other"};
    struct site *site =
        MODEL_ADD(model->sites, struct site, .kind = SITE_ZONE, .name = "job", .category = &other);
    MODEL_ADD(model->totals, struct site_total, model->processes->pdata[0], site, 100, 900, 70, 0,
              NULL);
    const int64_t durations_ns[] = {10, 20, 30, 5000};
    for (size_t i = 0; i < 4; i++)
        zones[zone_count++] = (struct zone_event){.thread = model->threads->pdata[0],
                                                  .site = site,
                                                  .duration_ns = durations_ns[i],
                                                  .is_open = i == 3};
}

static char *print(struct recording *model, struct scope scope, const struct report_section *view,
                   size_t columns)
{
    char *text;
    size_t length;
    struct page page = {open_memstream(&text, &length), .columns = columns};
    struct summary *summary = summary_new(model, &scope, SUMMARY_CPU | SUMMARY_ZONES, NULL);
    struct report report = {summary, DETAIL_FULL, .limit = 10, .min_percent = 1};
    view->print(&report, &page);
    REPORT_NOTES.print(&report, &page);
    summary_free(summary);
    fclose(page.stream);
    return text;
}

static void assert_says(const char *text, const char *words)
{
    if (!strstr(text, words))
        fail_msg("no\n%s\nin\n%s", words, text);
}

static void tree_indents_only_at_branches(void **state)
{
    add_sample(*state, "start main parse lex", 500);
    add_sample(*state, "start main parse #zone copy", 100);
    add_sample(*state, "start main fib fib fib", 395);
    add_sample(*state, "start main rare", 5);
    add_sample(*state, "start main sleep", 9000)->state = SAMPLE_WAIT;
    g_autofree char *text = print(*state, SCOPE_ALL, &REPORT_TREE, 80);
    assert_says(text, "   Total    Time   Self  Called at  Function\n"
                      "  100.0%  1.00 s      -             start\n"
                      "  100.0%  1.00 s      -  host.c:1   main\n"
                      "   60.0%  600 ms      -  host.c:1   ├ parse\n"
                      "   50.0%  500 ms  50.0%  host.c:1   │ ├ lex\n"
                      "   10.0%  100 ms  10.0%  host.c:1   │ └ copy\n"
                      "   39.5%  395 ms  39.5%  host.c:1   └ fib (3 deep)\n"
                      "  Branches under 1%");
    assert_says(text, "nothing lost");
    assert_says(text, "percentages are rough");
}

static void zones_take_calls_from_totals(void **state)
{
    add_zones(*state);
    g_autofree char *text = print(*state, SCOPE_ALL, &REPORT_ZONES, 80);
    assert_says(text, "900 ns    100         3  20 ns  30 ns  70 ns  job\n");
    assert_says(text, "5.00 us     1  job\n");
    assert_says(text, "'job' cover only the recorded calls");
}

static void a_window_takes_calls_from_records(void **state)
{
    add_zones(*state);
    struct scope scope = SCOPE_ALL;
    scope.filter.from_ns = 0;
    g_autofree char *text = print(*state, scope, &REPORT_ZONES, 80);
    assert_says(text, "60 ns      3  20 ns  30 ns  30 ns  job\n");
    assert_says(text, "Exact totals are per process");
}

static void every_gap_is_told(void **state)
{
    struct recording *model = *state;
    struct process *process = model->processes->pdata[0];
    process->cpu_ns = 2000000000;
    process->overwritten_events = 1234;
    static const struct loss_step steps[] = {{0, 5, 5}, {0, 2, 2}};
    MODEL_ADD(model->losses, struct loss, process, NULL, LOSS_NO_SLOT, 5, 1, &steps[0]);
    MODEL_ADD(model->losses, struct loss, process, model->threads->pdata[0], LOSS_NO_SLOT, 2, 1,
              &steps[1]);
    g_ptr_array_add(model->notices, g_strdup("The file is cut off."));
    *model_function(model, "gone+0x10") =
        (struct function){.name = g_intern_string("gone+0x10"),
                          .module = MODEL_ADD(model->modules, struct module, 0, "/lib/gone", "gone",
                                              "", .was_found = false)};
    struct function *bare = model_function(model, "bare+0x10");
    bare->is_named = false;
    bare->module =
        MODEL_ADD(model->modules, struct module, 1, "/lib/bare", "bare", "", .was_found = true);
    add_sample(model, "gone+0x10 bare+0x10", 300)->end = STACK_NO_RULE;

    g_autofree char *text = print(model, SCOPE_ALL, &REPORT_LOSS, 100);
    assert_says(text, "7 records (too many threads): there was no room");
    assert_says(text, "The file is cut off.");
    assert_says(text, "1,234 older events");
    assert_says(text, "only 300 ms of the 2.00 s");
    assert_says(text, "1 of 1 stacks stop short");
    assert_says(text, "'/lib/gone' is shown as addresses");
    assert_says(text, "'bare' have no symbols");
    assert_null(strstr(text, "nothing lost"));
}

static void names_are_safe_and_fit(void **state)
{
    g_autofree char *name = g_strnfill(300, 'x');
    g_autofree char *path = g_strconcat("\x1b[2J\n漢字", name, NULL);
    for (size_t columns = 44; columns <= 120; columns++) {
        add_sample(*state, path, 1);
        g_autofree char *text = print(*state, SCOPE_ALL, &REPORT_FUNCTIONS, columns);
        assert_says(text, "\\x1b[2J\\n漢字");
        g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
        assert_int_equal(text_width(lines[2]), columns);
        for (char **line = lines; *line; line++)
            assert_true(text_width(*line) <= columns);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        MODEL_TEST(tree_indents_only_at_branches),
        MODEL_TEST(zones_take_calls_from_totals),
        MODEL_TEST(a_window_takes_calls_from_records),
        MODEL_TEST(every_gap_is_told),
        MODEL_TEST(names_are_safe_and_fit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

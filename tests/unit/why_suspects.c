/* Which code `tacho why` blames, in simulated servers where the truth is known. */
#include "model.h"
#include "tool/analysis/why/accounting.h"
#include "tool/analysis/why/causes.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

enum {
    SEEDS = 10,
    SLOW_EVERY = 100,
    PERIOD_NS = 1000000,
    PARTS_MAX = 4,
    JITTER_NS = 5000,
    STEPS = 3
};

/* A request runs the first two steps, and one in SLOW_EVERY runs the last too. */
struct server {
    guint requests;
    struct {
        int64_t time_ns;
        int64_t sample_cost_ns;
    } steps[STEPS];
};

static const char *const STACKS[STEPS] = {"serve parse", "serve answer", "serve planted"};

static void request_run(const struct server *server, const struct stack *const *stacks,
                        int step_count, GRand *random, struct why_instance *request)
{
    int64_t until_sample_ns = g_rand_int_range(random, 0, PERIOD_NS);
    request->duration_ns = g_rand_int_range(random, 0, JITTER_NS);
    for (int step = 0; step < step_count; step++) {
        request->duration_ns += server->steps[step].time_ns;
        until_sample_ns -= server->steps[step].time_ns;
        for (; until_sample_ns < 0; until_sample_ns += PERIOD_NS) {
            assert_in_range(request->part_count, 0, PARTS_MAX - 1);
            request->duration_ns += server->steps[step].sample_cost_ns;
            request->parts[request->part_count++] = (struct why_part){.kind = WHY_CPU,
                                                                      .source = SOURCE_CPU_SAMPLE,
                                                                      .time_ns = PERIOD_NS,
                                                                      .stack = stacks[step]};
        }
    }
}

static int compare_durations(const void *left, const void *right)
{
    return (int)(((const struct why_instance *)right)->duration_ns -
                 ((const struct why_instance *)left)->duration_ns);
}

static struct why_group group_of(const struct why_instance *requests, guint count, bool is_slow)
{
    struct why_group group = {.instances = g_array_new(false, false, sizeof *requests)};
    g_array_append_vals(group.instances, requests, count);
    for (guint i = 0; i < count; i++) {
        struct why_instance *instance = group_instance(&group, i);
        instance->is_slow = is_slow;
        group.mean_ns += (double)instance->duration_ns / count;
        for (uint32_t at = 0; at < instance->part_count; at++)
            instance->parts[at].instance = instance;
    }
    return group;
}

/* The names of the blamed functions, separated by spaces. */
static char *blame(const struct why_instance *slowest_first, guint count, double runnable_ns)
{
    guint slow = count / SLOW_EVERY;
    struct why_finding finding = {.count = count,
                                  .slow = group_of(slowest_first, slow, true),
                                  .typical = group_of(slowest_first + slow, count - slow, false)};
    finding.extra_ns = finding.slow.mean_ns - finding.typical.mean_ns;
    struct why_context analysis = {.finding = &finding, .runnable_ns = runnable_ns};
    account_for_time(&analysis);

    struct tree *tree = tree_new();
    g_autoptr(GArray) candidates = candidates_find(&analysis, tree);
    GString *names = g_string_new(NULL);
    for (guint i = 0; i < candidates->len; i++) {
        const struct function *function =
            node_focus(g_array_index(candidates, struct candidate, i).node)->key;
        g_string_append_printf(names, "%s%s", i > 0 ? " " : "", function->name);
    }
    tree_free(tree);
    g_array_unref(finding.slow.instances);
    g_array_unref(finding.typical.instances);
    return g_string_free(names, false);
}

/* `runnable_ns` is what its thread waited for a CPU between requests. */
static void check_busy_server(struct recording *model, struct server server, double runnable_ns,
                              const char *expected)
{
    const struct stack *stacks[STEPS];
    for (int step = 0; step < STEPS; step++)
        stacks[step] = model_stack(model, STACKS[step]);
    for (guint seed = 0; seed < SEEDS; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        g_autofree struct why_instance *requests = g_new0(struct why_instance, server.requests);
        g_autofree struct why_part *parts =
            g_new(struct why_part, (gsize)PARTS_MAX * server.requests);
        for (gsize i = 0; i < server.requests; i++) {
            requests[i].parts = &parts[PARTS_MAX * i];
            request_run(&server, stacks, STEPS - (i % SLOW_EVERY != 0), random, &requests[i]);
        }
        qsort(requests, server.requests, sizeof *requests, compare_durations);
        g_autofree char *names = blame(requests, server.requests, runnable_ns);
        assert_string_equal(names, expected);
    }
}

static void check_server(struct recording *model, struct server server, const char *expected)
{
    check_busy_server(model, server, 0, expected);
}

static void lone_samples_are_enough_on_a_busy_machine_if_there_are_too_many(void **state)
{
    check_busy_server(*state, (struct server){2000, {{100, 1000}, {400, 1000}, {900000, 10000}}},
                      1e9, "planted");
}

static void code_that_is_dear_to_sample_is_not_blamed(void **state)
{
    for (guint requests = 2000; requests <= 20000; requests *= 10) {
        for (int64_t parse_ns = 500; parse_ns <= 50000; parse_ns *= 10) {
            for (int64_t cost_ns = 10000; cost_ns <= 90000; cost_ns *= 3)
                check_server(*state,
                             (struct server){requests, {{parse_ns, cost_ns}, {200000, 3000}}}, "");
        }
    }
}

static void new_code_is_blamed_though_shorter_than_a_request_and_the_period(void **state)
{
    for (int64_t cost_ns = 10000; cost_ns <= 90000; cost_ns *= 3)
        check_server(*state,
                     (struct server){20000, {{5000, cost_ns}, {200000, 10000}, {120000, 10000}}},
                     "planted");
}

static void new_code_is_blamed_in_requests_with_several_samples(void **state)
{
    check_server(*state,
                 (struct server){2000, {{50000, 30000}, {2500000, 10000}, {1000000, 10000}}},
                 "planted");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        MODEL_TEST(lone_samples_are_enough_on_a_busy_machine_if_there_are_too_many),
        MODEL_TEST(code_that_is_dear_to_sample_is_not_blamed),
        MODEL_TEST(new_code_is_blamed_though_shorter_than_a_request_and_the_period),
        MODEL_TEST(new_code_is_blamed_in_requests_with_several_samples),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Which thread the wait-for graph blames, where links and samples can be chosen. Times are in
 * milliseconds, of 1,000. */
#include "tool/analysis/bottleneck/bottleneck.h"

#include "model.h"

#include <setjmp.h>
#include <stdarg.h>

/* After the above, which it needs. */
#include <cmocka.h>

#define MS INT64_C(1000000)

static struct recording *model;
static struct wall *wall;
static struct wait_graph *graph;
static struct bottleneck *found;

static int setup(void **state)
{
    model_setup(state);
    model = *state;
    model->duration_ns = 1000 * MS;
    ((struct thread *)model->threads->pdata[0])->is_main = true;
    static const char *const NAMES[] = {"reader", "packer", "writer", "w-1", "w-2", "w-3"};
    for (guint i = 0; i < G_N_ELEMENTS(NAMES); i++)
        MODEL_ADD(model->threads, struct thread, .index = i + 1, .tid = i + 1,
                  .process = model->processes->pdata[0], .name = NAMES[i]);
    wall = wall_new(model);
    graph = wait_graph_new(model, &FILTER_ALL);
    return 0;
}

enum {
    MAIN,
    READER,
    PACKER,
    WRITER,
    WORKER
};

static int teardown(void **state)
{
    g_clear_pointer(&found, bottleneck_free);
    wait_graph_free(graph);
    wall_free(wall);
    return model_teardown(state);
}

static void add_sample(struct sample_event sample)
{
    wall_add(wall, &sample);
    wait_graph_add_sample(graph, &sample);
}

static void compute(int thread, int from_ms, int to_ms, const char *path)
{
    const struct stack *stack = model_stack(model, path);
    for (int at = from_ms; at < to_ms; at++)
        add_sample((struct sample_event){model->threads->pdata[thread], stack, at * MS + MS / 2, MS,
                                         .state = SAMPLE_CPU});
}

static void block(int thread, int from_ms, int to_ms, const char *call, const char *path)
{
    add_sample((struct sample_event){model->threads->pdata[thread], model_stack(model, path),
                                     from_ms * MS, (to_ms - from_ms) * MS, SAMPLE_WAIT,
                                     .call = call});
}

static void await(int thread, int waker, enum link_kind kind, int from_ms, int to_ms,
                  const char *path)
{
    block(thread, from_ms, to_ms, "futex", path);
    wait_graph_add_link(graph, &(struct link){kind, model->threads->pdata[thread],
                                              model->threads->pdata[waker],
                                              .start_ns = from_ms * MS, .end_ns = to_ms * MS});
}

static const struct knot *conclude(enum bottleneck_verdict verdict)
{
    wall_find_idle(wall);
    wait_graph_finish(graph, wall);
    found = bottleneck_find(graph);
    assert_int_equal(found->verdict, verdict);
    return (const struct knot *)found->knots->data;
}

static void test_time_is_passed_on_to_the_end_of_the_chain(G_GNUC_UNUSED void **state)
{
    await(MAIN, READER, LINK_EXIT, 0, 1000, "main join");
    await(READER, PACKER, LINK_CONDITION, 0, 900, "run queue_push");
    compute(READER, 900, 1000, "run parse");
    await(PACKER, WRITER, LINK_CONDITION, 0, 800, "run queue_push");
    compute(PACKER, 800, 1000, "run pack");
    block(WRITER, 0, 700, "fsync", "run save");
    compute(WRITER, 700, 1000, "run checksum");
    const struct knot *knot = conclude(BOTTLENECK_FOUND);
    assert_string_equal(knot->party->label, "writer (3)");
    assert_int_equal(knot->awaited_ns, 800 * MS);
    assert_int_equal(knot->occupations[0].doing, DOING_IO);
    assert_string_equal(knot->occupations[0].stack->frame->function->name, "save");
    assert_int_equal(knot->occupations[1].total_ns, 100 * MS);
}

static void test_many_idle_waiters_count_less_than_one_that_is_held_up(G_GNUC_UNUSED void **state)
{
    for (int i = 0; i < 3; i++)
        await(WORKER + i, READER, LINK_CONDITION, 0, 1000, "run queue_pop");
    compute(READER, 0, 550, "run parse");
    await(READER, WRITER, LINK_CONDITION, 550, 1000, "run queue_push");
    compute(WRITER, 550, 1000, "run save");
    assert_string_equal(conclude(BOTTLENECK_FOUND)->party->label, "writer (3)");
    const struct party_wait *last = found->waits->pdata[1];
    assert_true(last->is_idle);
    assert_string_equal(last->waiter->label, "w-* (3 threads)");
}

static void test_threads_that_take_turns_at_a_lock_are_one_knot(G_GNUC_UNUSED void **state)
{
    for (int turn = 0; turn < 10; turn++) {
        int holder = READER + turn % 2;
        compute(holder, turn * 100, turn * 100 + 100, "run update");
        await(READER + PACKER - holder, holder, LINK_LOCK, turn * 100, turn * 100 + 100,
              "run update mutex_lock");
    }
    const struct knot *knot = conclude(BOTTLENECK_FOUND);
    assert_string_equal(knot->party->label, "reader, packer (2 threads)");
    assert_int_equal(knot->awaited_ns, 1000 * MS);
}

static void test_a_thread_that_was_woken_is_no_longer_waiting(G_GNUC_UNUSED void **state)
{
    await(PACKER, READER, LINK_CONDITION, 0, 120, "run queue_pop");
    compute(READER, 0, 100, "run parse");
    await(READER, PACKER, LINK_CONDITION, 100, 1000, "run wait_for_result");
    compute(PACKER, 120, 1000, "run pack");
    assert_string_equal(conclude(BOTTLENECK_FOUND)->party->label, "packer (2)");
}

static void test_one_of_several_busy_threads_is_no_bottleneck(G_GNUC_UNUSED void **state)
{
    await(WRITER, WORKER, LINK_CONDITION, 0, 1000, "run queue_pop");
    for (int i = 0; i < 3; i++)
        compute(WORKER + i, 0, 1000, "run crunch");
    conclude(BOTTLENECK_NONE);
}

static void test_a_listener_is_no_bottleneck(G_GNUC_UNUSED void **state)
{
    await(WORKER, MAIN, LINK_CONDITION, 0, 1000, "run queue_pop");
    block(MAIN, 0, 1000, "accept4", "main serve listen");
    conclude(BOTTLENECK_IDLE);
}

static void test_a_sleep_between_two_stages_is_work(G_GNUC_UNUSED void **state)
{
    for (int at = 0; at < 1000; at += 100) {
        await(READER, PACKER, LINK_CONDITION, at, at + 100, "run give");
        await(WRITER, PACKER, LINK_CONDITION, at, at + 100, "run get");
        block(PACKER, at, at + 100, "nanosleep", "run");
    }
    assert_string_equal(conclude(BOTTLENECK_FOUND)->party->label, "packer (2)");
}

static void test_waits_without_links_leave_it_open(G_GNUC_UNUSED void **state)
{
    await(MAIN, READER, LINK_EXIT, 0, 1000, "main join");
    compute(READER, 0, 600, "run parse");
    block(READER, 600, 1000, "futex", "run queue_push");
    compute(PACKER, 0, 1000, "run pack");
    conclude(BOTTLENECK_UNKNOWN);
    assert_string_equal(found->busiest, "packer (2)");
    assert_int_equal(found->waiting_ns - found->linked_ns, 400 * MS);
}

static void test_too_many_samples_keep_their_sum(G_GNUC_UNUSED void **state)
{
    await(READER, PACKER, LINK_LOCK, 0, 1000, "run mutex_lock");
    const struct stack *stack = model_stack(model, "run pack");
    for (int64_t at_ns = 0; at_ns < 1000 * MS; at_ns += 1000)
        add_sample((struct sample_event){model->threads->pdata[PACKER], stack, at_ns, 1000,
                                         .state = SAMPLE_CPU});
    assert_in_range(graph->samples->len, 1, 500000);
    assert_in_range(conclude(BOTTLENECK_FOUND)->occupations[0].total_ns, 950 * MS, 1050 * MS);
}

#define TEST(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_time_is_passed_on_to_the_end_of_the_chain),
        TEST(test_many_idle_waiters_count_less_than_one_that_is_held_up),
        TEST(test_threads_that_take_turns_at_a_lock_are_one_knot),
        TEST(test_a_thread_that_was_woken_is_no_longer_waiting),
        TEST(test_one_of_several_busy_threads_is_no_bottleneck),
        TEST(test_a_listener_is_no_bottleneck),
        TEST(test_a_sleep_between_two_stages_is_work),
        TEST(test_waits_without_links_leave_it_open),
        TEST(test_too_many_samples_keep_their_sum),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

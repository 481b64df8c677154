/* The interval index and the search for a coincidence, on made-up samples. */
#include "model.h"
#include "tool/analysis/why/contrast.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static const int64_t MS = 1000000;

enum {
    RUN_MS = 2000,
    STALL_EVERY_MS = 100,
    STALL_MS = 20,
    SEEDS = 200,
};

static void overlapping_claims_go_to_the_lowest_rank(void **state)
{
    (void)state;
    for (guint32 seed = 0; seed < SEEDS; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        g_autoptr(GArray) claims = g_array_new(false, false, sizeof(struct claim));
        int expected[120];
        int found[G_N_ELEMENTS(expected)];
        for (size_t at = 0; at < G_N_ELEMENTS(expected); at++)
            expected[at] = found[at] = CLAIM_RANKS;
        for (int i = 0; i < 12; i++) {
            struct claim claim = {.start_ns = g_rand_int_range(random, 0, 100),
                                  .item = &expected[i],
                                  .rank = g_rand_int_range(random, 0, 4)};
            claim.end_ns = claim.start_ns + g_rand_int_range(random, 0, 20);
            for (int64_t at = claim.start_ns; at < claim.end_ns; at++)
                expected[at] = MIN(expected[at], claim.rank);
            g_array_append_val(claims, claim);
        }
        g_autoptr(GArray) settled = claims_settle(claims);
        for (guint i = 0; i < settled->len; i++) {
            const struct claim *claim = &g_array_index(settled, struct claim, i);
            for (int64_t at = claim->start_ns; at < claim->end_ns; at++) {
                assert_int_equal(found[at], CLAIM_RANKS);
                found[at] = claim->rank;
            }
        }
        assert_memory_equal(found, expected, sizeof expected);
    }
}

/* The main thread waits for a lock during each stall, and is typical halfway between two. */
struct scene {
    struct recording *model;
    struct thread *other;
    GArray *slow;
    GArray *typical;
    struct spans windows;
    GStringChunk *texts;
    struct intervals *intervals;
    struct baseline *baseline;
};

static void scene_begin(struct scene *scene, struct recording *model)
{
    struct process *process = model->processes->pdata[0];
    process->rate_hz = process->lowest_rate_hz = 1000;
    if (model->threads->len == 1)
        MODEL_ADD(model->threads, struct thread, .index = 1, .process = process, .name = "other",
                  .end_ns = RUN_MS * MS);
    *scene = (struct scene){
        model, model->threads->pdata[1], g_array_new(false, false, sizeof(struct window)),
        g_array_new(false, false, sizeof(struct window)), .texts = g_string_chunk_new(64)};
    for (int64_t ms = 0; ms < RUN_MS; ms += STALL_EVERY_MS / 2) {
        bool is_slow = ms % STALL_EVERY_MS == 0;
        struct window window = {ms * MS, (ms + (is_slow ? STALL_MS : 2)) * MS,
                                model->threads->pdata[0]};
        g_array_append_val(is_slow ? scene->slow : scene->typical, window);
        spans_add(&scene->windows,
                  (struct span){.start_ns = window.start_ns, .end_ns = window.end_ns});
    }
    scene->intervals = intervals_new(model, &scene->windows, scene->texts);
    scene->baseline = baseline_new(0, RUN_MS * MS, scene->texts);
}

static void scene_run(struct scene *scene, const struct stack *stack, int64_t end_ms,
                      int64_t weight_ms)
{
    struct sample_event sample = {.thread = scene->other,
                                  .stack = stack,
                                  .time_ns = end_ms * MS - MS / 2,
                                  .weight_ns = (uint64_t)(weight_ms * MS),
                                  .state = SAMPLE_CPU};
    intervals_add_sample(scene->intervals, &sample);
    baseline_add_sample(scene->baseline, &sample);
}

/* Returns the innermost function of what was found, or NULL. */
static const char *scene_end(struct scene *scene)
{
    assert_true(intervals_finish(scene->intervals));
    struct why_place place = {WHY_LOCK, .stack = model_stack(scene->model, "main serve")};
    struct contrast contrast = {scene->intervals, scene->baseline, scene->slow, scene->typical,
                                .place = &place};
    struct why_hop hop;
    struct why_chain chain;
    bool is_found = contrast_find(&contrast, &hop, &chain);
    baseline_free(scene->baseline);
    intervals_free(scene->intervals);
    spans_clear(&scene->windows);
    g_array_unref(scene->slow);
    g_array_unref(scene->typical);
    g_string_chunk_free(scene->texts);
    return is_found ? hop.place.stack->frame->function->name : NULL;
}

static void what_fills_the_stalls_is_found_beside_a_busier_function(void **state)
{
    const struct stack *planted = model_stack(*state, "start work compact");
    const struct stack *usual = model_stack(*state, "start work index");
    struct scene scene;
    scene_begin(&scene, *state);
    for (int64_t ms = 1; ms <= RUN_MS; ms++)
        scene_run(&scene, (ms - 1) % STALL_EVERY_MS < STALL_MS * 3 / 4 ? planted : usual, ms, 1);
    assert_string_equal(scene_end(&scene), "compact");
}

static void a_heavy_sample_after_each_stall_is_spread_back_over_it(void **state)
{
    const struct stack *planted = model_stack(*state, "start munmap");
    struct scene scene;
    scene_begin(&scene, *state);
    for (int64_t ms = 0; ms < RUN_MS; ms += STALL_EVERY_MS)
        scene_run(&scene, planted, ms + STALL_MS + 1, STALL_MS);
    assert_string_equal(scene_end(&scene), "munmap");
}

/* The tick after a wake-up can weigh more than the thread has run since. */
static void a_heavy_sample_is_not_spread_over_a_sleep(void **state)
{
    const struct stack *planted = model_stack(*state, "start trim");
    struct scene scene;
    scene_begin(&scene, *state);
    for (int64_t ms = 0; ms < RUN_MS; ms += STALL_EVERY_MS) {
        struct sample_event sleep = {.thread = scene.other,
                                     .stack = model_stack(*state, "start idle"),
                                     .time_ns = (ms + STALL_MS) * MS,
                                     .weight_ns = (uint64_t)((STALL_EVERY_MS - STALL_MS) * MS),
                                     .state = SAMPLE_WAIT};
        intervals_add_sample(scene.intervals, &sleep);
        scene_run(&scene, planted, ms + STALL_MS, STALL_MS + STALL_EVERY_MS / 2 + 2);
    }
    assert_string_equal(scene_end(&scene), "trim");
}

static void a_bystander_that_works_in_random_bursts_is_not_found(void **state)
{
    const struct stack *stack = model_stack(*state, "start report");
    int found = 0;
    for (guint32 seed = 0; seed < SEEDS; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        int burst_ms = g_rand_int_range(random, 1, 80);
        double duty = g_rand_double(random);
        struct scene scene;
        scene_begin(&scene, *state);
        bool is_busy = false;
        for (int64_t ms = 1; ms <= RUN_MS; ms++) {
            if (g_rand_int_range(random, 0, burst_ms) == 0)
                is_busy = g_rand_double(random) < duty;
            if (is_busy)
                scene_run(&scene, stack, ms, 1);
        }
        found += scene_end(&scene) != NULL;
    }
    assert_int_equal(found, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(overlapping_claims_go_to_the_lowest_rank),
        MODEL_TEST(what_fills_the_stalls_is_found_beside_a_busier_function),
        MODEL_TEST(a_heavy_sample_after_each_stall_is_spread_back_over_it),
        MODEL_TEST(a_heavy_sample_is_not_spread_over_a_sleep),
        MODEL_TEST(a_bystander_that_works_in_random_bursts_is_not_found),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

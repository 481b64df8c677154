/* Which instances `tacho why` takes for slow, and which waits it blames, in made-up populations. */
#include "tool/analysis/why/cut.h"
#include "tool/analysis/why/waits.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#define US INT64_C(1000)
#define MS INT64_C(1000000)

/* Durations spread evenly from one to the other. */
struct tier {
    guint count;
    int64_t from_ns;
    int64_t to_ns;
};

#define TIERS(...) ((const struct tier[]){__VA_ARGS__, {0}})

static int compare_fastest_first(const void *left, const void *right)
{
    int64_t a_ns = ((const struct why_instance *)left)->duration_ns;
    int64_t b_ns = ((const struct why_instance *)right)->duration_ns;
    return (a_ns > b_ns) - (a_ns < b_ns);
}

static GArray *instances_new(void)
{
    return g_array_new(false, false, sizeof(struct why_instance));
}

static void add_instance(GArray *instances, int64_t duration_ns)
{
    g_array_append_vals(instances, &(struct why_instance){.duration_ns = duration_ns}, 1);
}

static guint cut_of(GArray *drawn, struct bulk *bulk)
{
    g_array_sort(drawn, compare_fastest_first);
    g_autoptr(GArray) slowest = instances_new();
    for (guint i = drawn->len; i-- > 0;)
        add_instance(slowest, duration_at(drawn, i));
    *bulk = bulk_of(&(struct population){.count = drawn->len,
                                         .max_ns = duration_at(slowest, 0),
                                         .slowest = slowest,
                                         .drawn = drawn});
    return cut_tiers(bulk, instance_at(slowest, 0), slowest->len);
}

static GArray *instances_of(const struct tier *tiers)
{
    GArray *instances = instances_new();
    for (; tiers->count > 0; tiers++) {
        for (guint i = 0; i < tiers->count; i++)
            add_instance(instances,
                         tiers->from_ns + (tiers->to_ns - tiers->from_ns) / tiers->count * i);
    }
    return instances;
}

static guint slow_count(const struct tier *tiers)
{
    g_autoptr(GArray) instances = instances_of(tiers);
    return cut_of(instances, &(struct bulk){0});
}

static void all_that_are_apart_are_slow_however_many(void **state)
{
    (void)state;
    static const guint COUNTS[] = {1, 2, 40, 100, 200, 900};
    for (size_t i = 0; i < G_N_ELEMENTS(COUNTS); i++)
        assert_int_equal(slow_count(TIERS({2000, 200 * US, 260 * US}, {COUNTS[i], 5 * MS, 6 * MS})),
                         COUNTS[i]);
    assert_int_equal(slow_count(TIERS({2000, 200 * US, 260 * US})), 0);
    assert_int_equal(slow_count(TIERS({600, 16 * MS, 17 * MS}, {6, 25 * MS, 26 * MS})), 6);
    assert_int_equal(slow_count(TIERS({4, 100 * US, 900 * US}, {2, 2000 * MS, 2100 * MS})), 2);
}

static void a_tier_is_kept_if_its_total_matters(void **state)
{
    (void)state;
    struct tier bulk = {2000, 200 * US, 260 * US};
    assert_int_equal(slow_count(TIERS(bulk, {40, 5 * MS, 6 * MS}, {3, 30 * MS, 31 * MS})), 43);
    assert_int_equal(slow_count(TIERS(bulk, {20, 3 * MS, 4 * MS}, {20, 40 * MS, 41 * MS})), 40);
    assert_int_equal(slow_count(TIERS(bulk, {1, 400 * MS, 400 * MS}, {1, 3000 * MS, 3000 * MS})),
                     2);
    assert_int_equal(slow_count(TIERS(bulk, {2, 2 * MS, 3 * MS}, {1, 20 * MS, 20 * MS})), 1);
}

static void stalls_are_not_averaged_with_a_crowd_of_microseconds(void **state)
{
    (void)state;
    assert_int_equal(
        slow_count(TIERS({30000, 3 * US, 5 * US}, {3500, 20 * US, 200 * US}, {12, 7 * MS, 9 * MS})),
        12);
    assert_int_equal(slow_count(TIERS({30000, 3 * US, 5 * US}, {600, 40 * US, 50 * US})), 600);
    assert_int_equal(slow_count(TIERS({60000, 15 * US, 25 * US}, {4000, 200 * US, 1400 * US},
                                      {60, 2 * MS, 6 * MS}, {8, 30 * MS, 31 * MS})),
                     68);
}

static void a_large_second_mode_is_ordinary(void **state)
{
    (void)state;
    assert_int_equal(
        slow_count(TIERS({1200, 10 * US, 12 * US}, {800, MS, 1200 * US}, {20, 10 * MS, 11 * MS})),
        20);
}

static void under_a_backlog_the_fastest_are_typical(void **state)
{
    (void)state;
    g_autoptr(GArray) instances =
        instances_of(TIERS({400, 200 * US, 260 * US}, {1600, MS, 80 * MS}));
    struct bulk bulk;
    assert_in_range(cut_of(instances, &bulk), 1000, 1600);
    assert_in_range(bulk.typical_max_ns, 260 * US, MS);
}

/* Whether the wait is blamed, in instances that do nothing but wait once. */
static bool is_blamed(GArray *instances, bool is_typical_seen)
{
    struct bulk bulk;
    guint count = cut_of(instances, &bulk) ?: instances->len / 100;
    g_autoptr(GArray) slow = g_array_set_size(instances_new(), count);
    struct why_finding finding = {.process = &(struct process){.rate_hz = 1000},
                                  .count = instances->len,
                                  .spread_ns = bulk.spread_ns,
                                  .slow.instances = slow};
    struct weight weight = {.slow_parts = count};
    double typical_count = 0;
    for (guint i = 0; i < instances->len; i++) {
        double wait_ns = (double)duration_at(instances, i);
        if (i >= instances->len - count) {
            weight.slow_ns += wait_ns / count;
            weight.squares += wait_ns * wait_ns / count;
        } else if (wait_ns <= (double)bulk.typical_max_ns) {
            finding.typical.mean_ns += (wait_ns - finding.typical.mean_ns) / ++typical_count;
        }
    }
    weight.typical_ns = is_typical_seen ? finding.typical.mean_ns : 0;
    finding.typical.kind_ns[WHY_OTHER] = weight.typical_ns;
    return wait_stands_out(&finding, WHY_OTHER, weight, count);
}

static void the_tail_of_a_wait_that_all_have_is_not_blamed(void **state)
{
    (void)state;
    for (guint seed = 0; seed < 20; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        g_autoptr(GArray) instances = instances_new();
        for (int i = 0; i < 2000; i++)
            add_instance(instances, (int64_t)(MS * (0.2 - log(1 - g_rand_double(random)))));
        assert_false(is_blamed(instances, true));
        for (int i = 0; i < 40; i++)
            add_instance(instances, 12 * MS);
        assert_true(is_blamed(instances, true));
    }
    g_autoptr(GArray) queued =
        instances_of(TIERS({1900, 3 * MS, 3100 * US}, {100, 6 * MS, 6200 * US}));
    assert_false(is_blamed(queued, true));
}

static void a_wait_is_not_new_because_typical_ones_went_unsampled(void **state)
{
    (void)state;
    g_autoptr(GArray) instances =
        instances_of(TIERS({2000, 700 * US, 900 * US}, {20, 1300 * US, 1600 * US}));
    assert_false(is_blamed(instances, false));
    for (int i = 0; i < 40; i++)
        add_instance(instances, 5 * MS);
    assert_true(is_blamed(instances, false));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(all_that_are_apart_are_slow_however_many),
        cmocka_unit_test(a_tier_is_kept_if_its_total_matters),
        cmocka_unit_test(stalls_are_not_averaged_with_a_crowd_of_microseconds),
        cmocka_unit_test(a_large_second_mode_is_ordinary),
        cmocka_unit_test(under_a_backlog_the_fastest_are_typical),
        cmocka_unit_test(the_tail_of_a_wait_that_all_have_is_not_blamed),
        cmocka_unit_test(a_wait_is_not_new_because_typical_ones_went_unsampled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

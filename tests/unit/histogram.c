/* Percentiles against a sorted copy of the values. */
#include "tool/analysis/histogram.h"

#include <glib.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

static void ranks_are_nearest(void **state)
{
    (void)state;
    struct histogram histogram = {0};
    assert_int_equal(histogram_percentile(&histogram, 50), 0);
    for (uint64_t value = 100; value >= 1; value--) {
        histogram_add(&histogram, value);
        assert_int_equal(histogram_percentile(&histogram, 0.5), value);
    }
    for (int percent = 1; percent <= 100; percent++)
        assert_int_equal(histogram_percentile(&histogram, percent), percent);
    assert_int_equal(histogram.sum, 5050);
    histogram_clear(&histogram);
}

/* The values rise through every magnitude from 0 to near the largest. */
static void check_spread(uint64_t count, double tolerance)
{
    g_autofree uint64_t *values = g_new(uint64_t, count);
    for (uint64_t i = 0; i < count; i++)
        values[i] = (uint64_t)__builtin_exp2(63.99 * i / count) - 1;
    struct histogram histogram = {0};
    for (uint64_t i = 0; i < count; i++)
        histogram_add(&histogram, values[i * 7919 % count]);

    assert_int_equal(histogram_is_exact(&histogram), tolerance == 0);
    for (uint64_t permille = 1; permille <= 1000; permille++) {
        uint64_t expected = values[(count * permille + 999) / 1000 - 1];
        uint64_t found = histogram_percentile(&histogram, permille / 10.0);
        assert_true(MAX(found, expected) - MIN(found, expected) <= tolerance * expected);
    }
    assert_int_equal(histogram.max, values[count - 1]);
    histogram_clear(&histogram);
}

static void is_exact_up_to_the_bound(void **state)
{
    (void)state;
    check_spread(HISTOGRAM_EXACT_VALUES, 0);
}

static void is_close_beyond_the_bound(void **state)
{
    (void)state;
    check_spread(HISTOGRAM_EXACT_VALUES + 1, 0.004);
    check_spread(500000, 0.004);
}

static void stays_within_its_values(void **state)
{
    (void)state;
    const uint64_t values[] = {0, 1000001, UINT64_MAX};
    for (size_t i = 0; i < G_N_ELEMENTS(values); i++) {
        struct histogram histogram = {0};
        while (histogram_is_exact(&histogram))
            histogram_add(&histogram, values[i]);
        assert_int_equal(histogram_percentile(&histogram, 50), values[i]);
        histogram_clear(&histogram);
    }
}

static void a_full_store_changes_no_percentile(void **state)
{
    (void)state;
    static const uint32_t COUNTS[] = {1, 33, 5000, HISTOGRAM_EXACT_VALUES, 50000};
    enum {
        STORE_BYTES = 4096
    };
    struct histogram_store store = {.free_bytes = STORE_BYTES};
    struct histogram stored[G_N_ELEMENTS(COUNTS)];
    struct histogram plain[G_N_ELEMENTS(COUNTS)] = {0};
    for (size_t i = 0; i < G_N_ELEMENTS(COUNTS); i++) {
        stored[i] = (struct histogram){.store = &store};
        for (uint64_t at = 0; at < COUNTS[i]; at++) {
            histogram_add(&stored[i], at * 7919 % 1000003);
            histogram_add(&plain[i], at * 7919 % 1000003);
        }
    }
    assert_true(store.scratch.size_bytes > 0);
    for (size_t i = 0; i < G_N_ELEMENTS(COUNTS); i++) {
        for (int percent = 0; percent <= 100; percent += 11)
            assert_int_equal(histogram_percentile(&stored[i], percent),
                             histogram_percentile(&plain[i], percent));
        histogram_clear(&stored[i]);
        histogram_clear(&plain[i]);
    }
    assert_int_equal(store.free_bytes, STORE_BYTES);
    assert_true(scratch_check(&store.scratch, NULL));
    scratch_close(&store.scratch);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_full_store_changes_no_percentile),
        cmocka_unit_test(ranks_are_nearest),
        cmocka_unit_test(is_exact_up_to_the_bound),
        cmocka_unit_test(is_close_beyond_the_bound),
        cmocka_unit_test(stays_within_its_values),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

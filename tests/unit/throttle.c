/* The throttle on a simulated clock: its limit, and whom it favours. */
#include "lib/core/throttle.c" /* NOLINT(bugprone-suspicious-include): it is not the command's */

#include <glib.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static const uint64_t SECOND = 1000000000;

uint64_t recorder_ticks_in(uint64_t duration_ns)
{
    return duration_ns;
}

/* Offers `count` events evenly over `length_ns`, and adds those kept to their tenth of that. */
static int offer(uint32_t site, uint64_t start_ns, uint64_t length_ns, int count, int tenths[10])
{
    int kept = 0;
    for (int i = 0; i < count; i++) {
        bool is_kept = throttle_keeps(site, start_ns + length_ns * (uint64_t)i / (uint64_t)count);
        tenths[i * 10 / count] += is_kept;
        kept += is_kept;
    }
    return kept;
}

static void assert_even(const int tenths[10])
{
    int sum = 0;
    for (int i = 0; i < 10; i++)
        sum += tenths[i];
    for (int i = 0; i < 10; i++)
        assert_in_range(tenths[i], sum * 85 / 1000, sum * 115 / 1000);
}

static void floods_and_bursts_are_sampled_evenly(G_GNUC_UNUSED void **state)
{
    const uint64_t lengths_ns[] = {SECOND, SECOND / 1000};
    for (uint32_t site = 0; site < G_N_ELEMENTS(lengths_ns); site++) {
        int tenths[10] = {0};
        throttle_set(site, 100);
        assert_in_range(offer(site, 9 * SECOND, lengths_ns[site], 20000, (int[10]){0}), 50, 100);
        for (uint64_t second = 10; second < 30; second++)
            assert_in_range(offer(site, second * SECOND, lengths_ns[site], 20000, tenths), 80, 100);
        assert_even(tenths);
    }
}

static void a_rise_does_not_starve_the_end_of_a_second(G_GNUC_UNUSED void **state)
{
    int tenths[10] = {0};
    throttle_set(2, 1000);
    offer(2, 9 * SECOND, SECOND, 20000, (int[10]){0});
    assert_in_range(offer(2, 10 * SECOND, SECOND, 60000, tenths), 900, 1000);
    for (int i = 0; i < 10; i++)
        assert_true(tenths[i] > 50);
}

static void what_is_under_the_limit_is_all_kept(G_GNUC_UNUSED void **state)
{
    int tenths[10] = {0};
    throttle_set(3, 100);
    assert_int_equal(offer(3, 10 * SECOND, 1000, 50, tenths), 50);
    for (uint64_t second = 20; second < 25; second++)
        assert_int_equal(offer(3, second * SECOND, SECOND, 95, tenths), 95);
    offer(3, 30 * SECOND, SECOND, 50000, tenths);
    assert_int_equal(offer(3, 40 * SECOND, SECOND, 3, tenths), 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(floods_and_bursts_are_sampled_evenly),
        cmocka_unit_test(a_rise_does_not_starve_the_end_of_a_second),
        cmocka_unit_test(what_is_under_the_limit_is_all_kept),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Ticks to nanoseconds. */
#include "tool/recording/read/timeline.h"

#include <glib.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static uint64_t of_any_size(GRand *random)
{
    uint64_t bits = (uint64_t)g_rand_int(random) << 32 | g_rand_int(random);
    return bits >> g_rand_int_range(random, 0, 64);
}

static void the_short_way_gives_the_same_times(G_GNUC_UNUSED void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int i = 0; i < 200000; i++) {
        struct timeline timeline = {
            .first = {.ticks = of_any_size(random), .unix_ns = of_any_size(random)},
            .last = {.ticks = of_any_size(random), .monotonic_ns = of_any_size(random)}};
        timeline_settle(&timeline, CLOCK_KIND_COUNTER, of_any_size(random));
        uint64_t ticks = timeline.first.ticks + (i % 8 ? 1 : UINT64_MAX) * of_any_size(random);
        assert_int_equal(timeline_ns(&timeline, ticks), timeline_far_ns(&timeline, ticks));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_short_way_gives_the_same_times)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

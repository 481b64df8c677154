#include "tool/recording/read/range_set.h"

#include <glib.h>
#include <setjmp.h>
#include <stdbool.h>

#include <cmocka.h>

enum {
    STREAMS = 3,
    POSITIONS = 200
};

static uint64_t count_holes(bool taken[STREAMS][POSITIONS])
{
    uint64_t holes = 0;
    for (int stream = 0; stream < STREAMS; stream++) {
        bool is_below_one = false;
        for (int i = POSITIONS; i-- > 0;) {
            is_below_one |= taken[stream][i];
            holes += is_below_one && !taken[stream][i];
        }
    }
    return holes;
}

static void agrees_with_an_array(void **state)
{
    (void)state;
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int round = 0; round < 200; round++) {
        struct range_set *set = range_set_new();
        bool taken[STREAMS][POSITIONS] = {0};
        for (int step = 0; step < 100; step++) {
            int stream = g_rand_int_range(random, 0, STREAMS);
            int begin = g_rand_int_range(random, 0, POSITIONS - 20);
            int end = begin + g_rand_int_range(random, 0, 2 + round % 20);
            uint64_t added = 0;
            for (int i = begin; i < end; i++) {
                assert_int_equal(range_set_has(set, stream, i), taken[stream][i]);
                added += !taken[stream][i];
                taken[stream][i] = true;
            }
            assert_int_equal(range_set_add(set, stream, begin, end), added);
            assert_int_equal(range_set_holes(set), count_holes(taken));
        }
        range_set_free(set);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(agrees_with_an_array)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The sorter gives back every record whole and in stable order, however little memory it has. */
#include "tool/util/sorter.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include <cmocka.h>

struct record {
    uint32_t key;
    uint32_t number;
    uint32_t filler_bytes;
    uint8_t filler[];
};

static int compare_keys(const void *left, const void *right)
{
    return (int)((const struct record *)left)->key - (int)((const struct record *)right)->key;
}

static void assert_sorts(uint32_t count, uint32_t most_bytes, size_t memory_bytes)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(count);
    struct sorter *sorter = sorter_new(compare_keys, memory_bytes);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t bytes = g_rand_int_range(random, 1, (int)most_bytes + 1);
        struct record *record = sorter_add(sorter, sizeof *record + bytes);
        *record = (struct record){g_rand_int_range(random, 0, 100), i, bytes};
        memset(record->filler, (int)i, bytes);
    }
    int64_t last = -1;
    uint32_t seen = 0;
    for (const struct record *record; (record = sorter_next(sorter)); seen++) {
        int64_t place = (int64_t)record->key * count + record->number;
        assert_true(place > last);
        assert_int_equal(record->filler[record->filler_bytes - 1], record->number & 0xff);
        last = place;
    }
    assert_int_equal(seen, count);
    assert_null(sorter_next(sorter));
    assert_true(sorter_finish(sorter, NULL));
}

static void records_come_back_in_stable_order(void **state)
{
    (void)state;
    assert_sorts(0, 1, 1000);
    assert_sorts(20000, 40, 1 << 24);
    assert_sorts(20000, 40, 1 << 17);
    assert_sorts(20000, 40, 1000);
}

static void a_record_may_be_larger_than_the_memory(void **state)
{
    (void)state;
    assert_sorts(50, 100000, 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(records_come_back_in_stable_order),
        cmocka_unit_test(a_record_may_be_larger_than_the_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The spool gives back each stream's rows in order, wherever they were kept. */
#include "tool/export/spool.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum {
    ROWS = 50000
};

struct row {
    uint32_t stream;
    uint32_t number;
};

static void assert_stream(struct spool *spool, uint32_t stream, uint32_t row_count)
{
    uint32_t number = 0;
    spool_rewind(spool, stream);
    for (const struct row *row; (row = spool_next(spool)); number++) {
        assert_int_equal(row->stream, stream);
        assert_int_equal(row->number, number);
    }
    assert_int_equal(number, row_count);
    assert_int_equal(spool_row_count(spool, stream), row_count);
}

static void assert_regroups(uint32_t stream_count, size_t memory_bytes)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(stream_count);
    g_autofree uint32_t *counts = g_new0(uint32_t, stream_count);
    struct spool *spool = spool_new(stream_count, sizeof(struct row), memory_bytes);
    for (int i = 0; i < ROWS; i++) {
        uint32_t stream = g_rand_int_range(random, 0, stream_count);
        spool_append(spool, stream, &(struct row){stream, counts[stream]++});
    }
    for (uint32_t i = 0; i < 2 * stream_count; i++)
        assert_stream(spool, i / 2, counts[i / 2]);
    assert_true(spool_check(spool, NULL));
    spool_free(spool);
}

static void streams_keep_their_rows_in_order(void **state)
{
    (void)state;
    assert_regroups(7, SIZE_MAX);
    assert_regroups(1, 1000);
    assert_regroups(7, sizeof(struct row) * ROWS);
    assert_regroups(20000, 30000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(streams_keep_their_rows_in_order)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* A backlog gives back its pieces last first, wherever they were kept. */
#include "tool/export/spool.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum {
    PIECES = 500,
    MAX_PIECE_BYTES = 100
};

static void assert_reverses(size_t memory_bytes)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(memory_bytes);
    g_autoptr(GByteArray) expected = g_byte_array_new();
    struct backlog *backlog = backlog_new(memory_bytes);
    for (int i = 0; i < PIECES; i++) {
        uint8_t piece[MAX_PIECE_BYTES];
        guint count = g_rand_int_range(random, 1, MAX_PIECE_BYTES);
        for (guint j = 0; j < count; j++)
            piece[j] = g_rand_int(random);
        g_byte_array_prepend(expected, piece, count);
        backlog_prepend(backlog, piece, count);
    }

    g_autofree char *written = NULL;
    size_t written_bytes;
    FILE *stream = open_memstream(&written, &written_bytes);
    assert_true(backlog_write(backlog, stream, NULL));
    fclose(stream);
    backlog_free(backlog);
    assert_int_equal(written_bytes, expected->len);
    assert_memory_equal(written, expected->data, expected->len);
}

static void pieces_come_back_in_reverse(void **state)
{
    (void)state;
    assert_reverses(1);
    assert_reverses(MAX_PIECE_BYTES / 3);
    assert_reverses(4096);
    assert_reverses((size_t)PIECES * MAX_PIECE_BYTES);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(pieces_come_back_in_reverse)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

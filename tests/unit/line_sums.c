/* Lines summed through files against the same summed in memory. */
#include "tool/export/line_sums.h"

#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

static void take(void *text, const char *line, uint64_t weight)
{
    g_string_append_printf(text, "%s=%" PRIu64 "\n", line, weight);
}

static GString *sum_random_lines(size_t memory_bytes)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(3);
    struct line_sums *sums = line_sums_new(memory_bytes);
    for (int i = 0; i < 4000; i++) {
        g_autofree char *line = g_strdup_printf("%d é;f", g_rand_int_range(random, 0, 700));
        line_sums_add(sums, line, (uint64_t)g_rand_int(random) << 8);
    }
    GString *text = g_string_new(NULL);
    assert_true(line_sums_finish(sums, take, text, NULL));
    return text;
}

static void little_memory_changes_nothing(void **state)
{
    (void)state;
    g_autoptr(GString) expected = sum_random_lines(SIZE_MAX);
    assert_true(expected->len > 10000);
    /* Runs of three levels, of two, and of one. */
    for (size_t memory_bytes = 700; memory_bytes < 100000; memory_bytes *= 8) {
        g_autoptr(GString) found = sum_random_lines(memory_bytes);
        assert_string_equal(found->str, expected->str);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(little_memory_changes_nothing)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

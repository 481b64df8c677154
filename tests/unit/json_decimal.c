/* Decimals are written exactly and with no needless digit. */
#include "tool/util/json.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

static void assert_decimal(int64_t value, int decimals, const char *expected)
{
    char *text = NULL;
    size_t size_bytes = 0;
    FILE *stream = open_memstream(&text, &size_bytes);
    struct json *json = json_new(stream, JSON_COMPACT);
    json_decimal(json, value, decimals);
    json_finish(json);
    fclose(stream);
    assert_string_equal(text, expected);
    free(text);
}

static void decimals_are_exact(void **state)
{
    (void)state;
    assert_decimal(0, 6, "0");
    assert_decimal(1, 6, "0.000001");
    assert_decimal(-250000, 6, "-0.25");
    assert_decimal(1000001, 6, "1.000001");
    assert_decimal(40000000, 6, "40");
    assert_decimal(100, 0, "100");
    assert_decimal(-1, 18, "-0.000000000000000001");
    assert_decimal(INT64_MIN, 18, "-9.223372036854775808");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(decimals_are_exact)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

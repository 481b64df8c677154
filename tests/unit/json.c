/* The JSON writer at the edges of each type. */
#include "tool/util/json.h"

#include <glib.h>
#include <math.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

static void values_are_exact_and_valid(void **state)
{
    (void)state;
    g_autofree char *text = NULL;
    size_t length;
    FILE *stream = open_memstream(&text, &length);
    struct json *json = json_new(stream, JSON_COMPACT);
    json_begin_object(json);
    json_put_array(json, "k\xff");
    json_uint(json, UINT64_MAX);
    json_int(json, INT64_MIN);
    json_int(json, 0);
    json_double(json, 0.1);
    json_double(json, 0.1 + 0.2);
    json_double(json, NAN);
    json_double(json, -INFINITY);
    json_string(json, "\"\n\x1b");
    json_string(json, NULL);
    json_end_array(json);
    json_end_object(json);
    json_finish(json);
    fclose(stream);
    assert_string_equal(text, "{\"k\uFFFD\":[18446744073709551615,-9223372036854775808,0,0.1,"
                              "0.30000000000000004,null,null,\"\\\"\\n\\u001B\",null]}");
}

static void indented_layout_and_escapes(void **state)
{
    (void)state;
    g_autofree char *text = NULL;
    size_t length;
    FILE *stream = open_memstream(&text, &length);
    struct json *json = json_new(stream, JSON_INDENTED);
    json_begin_object(json);
    json_put_array(json, "empty");
    json_end_array(json);
    json_put_array(json, "full");
    json_bool(json, false);
    json_string(json, "\\/\b\f\r\t\x7f\u00e9\xc2\x9b\xe2\x80\xac\U000e0041");
    json_end_array(json);
    json_end_object(json);
    json_finish(json);
    fclose(stream);
    assert_string_equal(
        text, "{\n  \"empty\": [\n\n  ],\n  \"full\": [\n    false,\n"
              "    \"\\\\/\\b\\f\\r\\t\\u007F\u00e9\\u009B\\u202C\\uDB40\\uDC41\"\n  ]\n}\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(values_are_exact_and_valid),
                                       cmocka_unit_test(indented_layout_and_escapes)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

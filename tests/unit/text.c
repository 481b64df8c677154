/* Text for a terminal: nothing in it acts, columns line up, and numbers round well. */
#include "tool/util/text.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void assert_text(char *actual, const char *expected)
{
    assert_string_equal(actual, expected);
    g_free(actual);
}

static void controls_are_spelled_out(G_GNUC_UNUSED void **state)
{
    assert_text(text_safe("a\033[2J\n\x7f"), "a\\x1b[2J\\n\\x7f");
    assert_text(text_safe("\xc2\x9b \x9b \xe2\x80"), "\\u009b \\x9b \\xe2\\x80");
    assert_text(text_safe((char[]){'\xe2', '\x80', '\xae', 0}), "\\u202e");
    assert_text(text_safe("naïve 日本語"), "naïve 日本語");
}

static void padding_counts_columns(G_GNUC_UNUSED void **state)
{
    assert_int_equal(text_width("日本e\xcc\x81\t"), 7);
    assert_text(text_pad("日本", 6), "日本  ");
    assert_text(text_pad("日本語", 4), "日… ");
    assert_text(text_cut("abcd", 4), "abcd");
    assert_text(text_cut("abcde", 4), "abc…");
    assert_text(text_cut("abcde", 0), "");
}

static void numbers_keep_three_digits(G_GNUC_UNUSED void **state)
{
    assert_string_equal(text_duration(999).text, "999 ns");
    assert_string_equal(text_duration(9996).text, "10.0 us");
    assert_string_equal(text_duration(999600).text, "1.00 ms");
    assert_string_equal(text_duration(-1500000000).text, "-1.50 s");
    assert_string_equal(text_duration(7509000000000).text, "2h 05m 09s");
    assert_string_equal(text_count(999).text, "999");
    assert_string_equal(text_count(UINT64_MAX).text, "18,446,744,073,709,551,615");
    assert_string_equal(text_bytes(512).text, "512 B");
    assert_string_equal(text_bytes(32 << 20).text, "32.0 MiB");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(controls_are_spelled_out),
        cmocka_unit_test(padding_counts_columns),
        cmocka_unit_test(numbers_keep_three_digits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

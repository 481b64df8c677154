/* The encoders that avoid loops agree with the plain one and with the reader, at every size. */
#include "common/format/encode.h"

#include "common/format/cursor.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum {
    UNTOUCHED = 0xee
};

static void wide_check(uint64_t value)
{
    uint8_t plain[UINT_MAX_BYTES];
    uint8_t wide[UINT_MAX_BYTES + 1] = {[UINT_MAX_BYTES] = UNTOUCHED};
    size_t size_bytes = (size_t)(encode_uint(plain, value) - plain);
    assert_ptr_equal(encode_wide_uint(wide, value), wide + size_bytes);
    assert_memory_equal(wide, plain, size_bytes);
    assert_int_equal(wide[UINT_MAX_BYTES], UNTOUCHED);
}

static void wide_uints_are_the_plain_bytes(void **state)
{
    (void)state;
    for (int bit = 0; bit < 64; bit++) {
        wide_check((UINT64_C(1) << bit) - 1);
        wide_check(UINT64_C(1) << bit);
        wide_check(UINT64_MAX >> bit);
        wide_check(UINT64_C(0x9e3779b97f4a7c15) >> bit);
    }
}

static void padded_check(uint64_t value, int size_bytes)
{
    uint8_t bytes[4];
    assert_ptr_equal(encode_padded_uint(bytes, value, size_bytes), bytes + size_bytes);
    struct cursor cursor = cursor_make(bytes, (size_t)size_bytes);
    assert_int_equal(cursor_uint(&cursor), value);
    assert_false(cursor.failed);
    assert_int_equal(cursor.left, 0);
}

static void padded_uints_read_back(void **state)
{
    (void)state;
    for (int size_bytes = 1; size_bytes <= 4; size_bytes++) {
        padded_check(0, size_bytes);
        for (int bit = 0; bit < 7 * size_bytes; bit++) {
            padded_check(UINT64_C(1) << bit, size_bytes);
            padded_check((UINT64_C(2) << bit) - 1, size_bytes);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(wide_uints_are_the_plain_bytes),
        cmocka_unit_test(padded_uints_read_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* .debug_frame as plain bytes, and the inflater against zlib. */
#include "support.h"

#include "common/unwind/cfi.h"
#include "common/unwind/debug_frame.h"
#include "common/unwind/inflate.h"

#include <stdlib.h>
#include <string.h>
#include <zlib.h>

enum {
    BIAS = 0x70000,
    RETURN = 30,
    TEXT_BYTES = 100000
};

#define WORD(low, high) low, high, 0, 0, 0, 0, 0, 0
/* clang-format off */
static const uint8_t SECTION[] = {
    14, 0, 0, 0,  255, 255, 255, 255,  4, 0, 8, 0,  1, 0x78, RETURN,  0x0c, 7, 8, /* CFA = r7 + 8 */
    31, 0, 0, 0,  0, 0, 0, 0,  WORD(0, 0x30), WORD(16, 0),    /* 16 bytes at 0x3000 */
    0x01, WORD(4, 0x30), 0x0e, 32,                            /* from 0x3004, + 32 */
    20, 0, 0, 0,  0, 0, 0, 0,  WORD(0, 0), WORD(0, 0x40),     /* removed by the linker */
    22, 0, 0, 0,  0, 0, 0, 0,  WORD(0, 0x10), WORD(16, 0),  0x0e, 16,
    22, 0, 0, 0,  0, 0, 0, 0,  WORD(0, 0x20), WORD(16, 0),  0x0e, 24,
};
/* clang-format on */

/* 0 if no FDE covers the address. */
static int cfa_offset(size_t section_bytes, uintptr_t address)
{
    struct debug_frame_entry entries[sizeof SECTION / 24];
    struct debug_frame table = {dwarf_range(SECTION, section_bytes), entries, 0};
    struct eh_function function;
    struct cfi_row row;
    debug_frame_index(&table);
    if (!debug_frame_find(&table, BIAS, BIAS + address, &function))
        return 0;
    assert_true(cfi_row_find(&function, BIAS + address, &row));
    return row.cfa.value;
}

static void finds_functions_in_any_order_and_none_that_was_removed(void **state)
{
    (void)state;
    static const int expected[][2] = {{0x0fff, 0},  {0x1000, 16}, {0x100f, 16}, {0x1010, 0},
                                      {0x2008, 24}, {0x3003, 8},  {0x3004, 32}, {0x3010, 0}};
    for (size_t i = 0; i < sizeof expected / sizeof *expected; i++)
        assert_int_equal(cfa_offset(sizeof SECTION, (uintptr_t)expected[i][0]), expected[i][1]);
    for (size_t size = 0; size < sizeof SECTION; size++)
        assert_int_equal(cfa_offset(size, 0x2008), 0);
}

static uint8_t text[TEXT_BYTES];
static uint8_t packed[2 * TEXT_BYTES];
static uint8_t unpacked[TEXT_BYTES + 1];
static struct inflater inflater;

/* Has literals, and matches of every length and distance. */
static size_t text_pack(size_t size_bytes, int level, int strategy)
{
    unsigned seed = 1;
    for (size_t at = 0; at < size_bytes;) {
        size_t distance = 1 + (size_t)rand_r(&seed) % (1U << rand_r(&seed) % 16);
        for (int left = rand_r(&seed) % 300; left > 0 && distance <= at && at + 1 < size_bytes;
             left--, at++)
            text[at] = text[at - distance];
        text[at++] = (uint8_t)rand_r(&seed);
    }
    z_stream stream = {.next_in = text,
                       .avail_in = (uInt)size_bytes,
                       .next_out = packed,
                       .avail_out = sizeof packed};
    assert_int_equal(deflateInit2(&stream, level, Z_DEFLATED, MAX_WBITS, 1, strategy), Z_OK);
    assert_int_equal(deflate(&stream, Z_FINISH), Z_STREAM_END);
    deflateEnd(&stream);
    return stream.total_out;
}

static bool unpack(size_t packed_bytes, size_t size_bytes)
{
    return inflate_exactly(&inflater, dwarf_range(packed, packed_bytes), unpacked, size_bytes);
}

static void inflates_what_zlib_deflates(void **state)
{
    (void)state;
    for (int level = 0; level <= 9; level += 3) {
        for (int strategy = Z_DEFAULT_STRATEGY; strategy <= Z_FIXED; strategy++) {
            size_t packed_bytes = text_pack(TEXT_BYTES, level, strategy);
            memset(unpacked, 0, sizeof unpacked);
            assert_true(unpack(packed_bytes, TEXT_BYTES));
            assert_memory_equal(unpacked, text, TEXT_BYTES);
            assert_false(unpack(packed_bytes, TEXT_BYTES - 1));
            assert_false(unpack(packed_bytes, TEXT_BYTES + 1));
        }
    }
}

static void a_damaged_stream_never_gives_other_bytes(void **state)
{
    (void)state;
    size_t size_bytes = TEXT_BYTES / 20;
    size_t packed_bytes = text_pack(size_bytes, 9, Z_DEFAULT_STRATEGY);
    for (size_t bit = 0; bit < 8 * packed_bytes; bit++) {
        assert_false(unpack(bit / 8, size_bytes));
        packed[bit / 8] ^= (uint8_t)(1 << bit % 8);
        assert_true(!unpack(packed_bytes, size_bytes) || memcmp(unpacked, text, size_bytes) == 0);
        packed[bit / 8] ^= (uint8_t)(1 << bit % 8);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_functions_in_any_order_and_none_that_was_removed),
        cmocka_unit_test(inflates_what_zlib_deflates),
        cmocka_unit_test(a_damaged_stream_never_gives_other_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Unwind data as plain bytes, applied to a plain array: whole, cut off and corrupted. */
#include "support.h"

#include "common/unwind/step.h"

#include <string.h>

enum {
    PAGE_BYTES = 1 << 16,
    CODE = 0x1000,
    STACK = 0x8000,
    FDE_OFFSET = 20,
    RETURN = 30
};

/* clang-format off */
static const uint8_t FRAMES[] = {
    16, 0, 0, 0,  0, 0, 0, 0,  1, 'z', 'R', 0,  /* a CIE */
    1, 0x78, RETURN, 1, 0x03,                   /* factors 1 and -8; 32-bit addresses */
    0x0c, ARCH_SP, 8,                           /* CFA = sp + 8 */
    30, 0, 0, 0,  24, 0, 0, 0,                  /* its FDE */
    0, 0x10, 0, 0,  5, 0, 0, 0,  0,             /* five bytes at CODE */
    0x80 | RETURN, 1,                           /* returns to *(CFA - 8) */
    0x41, 0x0a, 0x0e, 24,                       /* +1: remember; CFA = sp + 24 */
    0x41, 0x0f, 3, 0x70 + ARCH_SP, 8, 0x06,     /* +2: CFA = *(sp + 8) */
    0x41, 0x0b,                                 /* +3: restore */
    0x41, 0x0e, 64,                             /* +4: CFA = sp + 64, beyond the array */
};
/* clang-format on */

static const uintptr_t WORDS[] = {0x101, STACK + 32, 0x301, 0x401};

static bool window_stay(struct memory *memory, uintptr_t address)
{
    (void)memory, (void)address;
    return false;
}

/* The caller's pc, or why there is none. */
static uintptr_t caller_find(struct dwarf_cursor frames, uintptr_t pc)
{
    struct memory memory = {.move = window_stay};
    struct registers registers = {.pc = pc, .sp = STACK};
    struct eh_function function;
    memory_show(&memory, STACK, WORDS, sizeof WORDS);
    if (!eh_frame_parse(frames, (uintptr_t)frames.at + FDE_OFFSET, pc, &function))
        return STACK_NO_RULE;
    enum stack_end end = step_by_function(&registers, &memory, &function);
    return end == STACK_COMPLETE ? registers.pc : end;
}

static void follows_each_row(void **state)
{
    (void)state;
    const uintptr_t callers[] = {0x100, 0x300, 0x400, 0x100, STACK_UNREADABLE, STACK_NO_RULE};
    for (size_t i = 0; i < sizeof callers / sizeof *callers; i++)
        assert_int_equal(caller_find(dwarf_range(FRAMES, sizeof FRAMES), CODE + i), callers[i]);
}

static void refuses_cut_off_data(void **state)
{
    (void)state;
    char *end = guarded_map(PAGE_BYTES) + PAGE_BYTES;
    for (size_t size = 0; size < sizeof FRAMES; size++) {
        struct dwarf_cursor frames = dwarf_range(memcpy(end - size, FRAMES, size), size);
        assert_int_equal(caller_find(frames, CODE), STACK_NO_RULE);
    }
}

static void stays_inside_corrupt_data(void **state)
{
    (void)state;
    enum {
        ROUNDS = 200000
    };
    uint8_t *page = (uint8_t *)guarded_map(PAGE_BYTES);
    uint64_t random = 1;
    size_t refused_count = 0;
    for (size_t round = 0; round < ROUNDS; round++) {
        uint8_t *bytes = round % 2 ? page : page + PAGE_BYTES - sizeof FRAMES;
        memcpy(bytes, FRAMES, sizeof FRAMES);
        for (size_t change = 0; change <= round % 3; change++) {
            random = random * 6364136223846793005 + 1442695040888963407;
            bytes[(random >> 40) % sizeof FRAMES] = (uint8_t)(random >> 32);
        }
        struct dwarf_cursor frames = dwarf_range(bytes, sizeof FRAMES);
        refused_count += caller_find(frames, CODE + round % 5) == STACK_NO_RULE;
    }
    assert_in_range(refused_count, ROUNDS / 10, ROUNDS * 9 / 10);
}

static void searches_the_index(void **state)
{
    (void)state;
    const uint32_t index[] = {0x3b031b01, 0, 3, 100, 1, 200, 2, 300, 3};
    uintptr_t origin = (uintptr_t)index;
    for (uintptr_t offset = 100; offset < 400; offset++)
        assert_int_equal(eh_frame_search(dwarf_range(index, sizeof index), origin + offset),
                         origin + offset / 100);
    for (size_t size = 0; size < sizeof index; size++)
        assert_int_equal(eh_frame_search(dwarf_range(index, size), origin + 300), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(follows_each_row),
        cmocka_unit_test(refuses_cut_off_data),
        cmocka_unit_test(stays_inside_corrupt_data),
        cmocka_unit_test(searches_the_index),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

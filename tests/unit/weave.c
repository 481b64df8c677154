#include "common/interpreter/weave.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

enum {
    ROOM = 16
};

/* A frame is a letter and then a digit, its CFA. */
static struct unwind_trace trace_of(const char *text, struct unwind_frame *frames, size_t capacity)
{
    struct unwind_trace trace = {.frames = frames, .capacity = capacity};
    for (; *text; text += 2)
        frames[trace.count++] = (struct unwind_frame){(frame_t)text[0], (uintptr_t)text[1]};
    return trace;
}

static enum stack_end check(const char *native_text, const char *interpreted_text, size_t capacity,
                            const char *expected)
{
    struct unwind_frame frames[ROOM] = {0};
    struct unwind_frame interpreted_frames[ROOM];
    struct unwind_trace native = trace_of(native_text, frames, capacity);
    struct unwind_trace interpreted = trace_of(interpreted_text, interpreted_frames, ROOM);
    trace_weave(&native, &interpreted);
    char woven[ROOM + 1] = "";
    for (size_t i = 0; i < ROOM; i++)
        woven[i] = (char)frames[i].frame;
    assert_string_equal(woven, expected);
    assert_int_equal(native.count, strlen(expected));
    return native.end;
}

static void frames_go_under_the_native_frame_that_holds_their_sp(void **state)
{
    (void)state;
    assert_int_equal(check("A2B4C6D8", "a3b3c7", ROOM, "AabBCcD"), STACK_COMPLETE);
    check("A2B4", "a2", ROOM, "AaB");
    check("A2B4", "a0", ROOM, "aAB");
    check("A2B4", "", ROOM, "AB");
}

static void those_beyond_a_cut_stack_come_last(void **state)
{
    (void)state;
    check("A2B4", "a3b7c8", ROOM, "AaBbc");
    check("", "a3b7", ROOM, "ab");
}

static void the_outermost_are_lost_without_room(void **state)
{
    (void)state;
    assert_int_equal(check("A2B4C6", "a3b5", 4, "AaBb"), STACK_TOO_DEEP);
    assert_int_equal(check("A2B4C6", "a3b5", 5, "AaBbC"), STACK_COMPLETE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(frames_go_under_the_native_frame_that_holds_their_sp),
        cmocka_unit_test(those_beyond_a_cut_stack_come_last),
        cmocka_unit_test(the_outermost_are_lost_without_room),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

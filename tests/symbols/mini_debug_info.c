/* Symbols in .gnu_debugdata name what gdb names, and a bad section is said to be so. */
#include "fixture.h"

#include <inttypes.h>

/* Leaves `whole`, and `mini` as Fedora makes it: the functions that .dynsym lacks, and no DWARF. */
static void make_mini(void)
{
    require_program("xz");
    subject_copy("c_gcc", "whole");
    shell("nm -D --defined-only -j whole | sort > exported;"
          "nm --defined-only whole | awk '$2 ~ /[Tt]/ { print $3 }' | sort | comm -13 exported - > "
          "kept;"
          "objcopy --only-keep-debug whole debug; objcopy -S --keep-symbols=kept debug mini");
}

static struct module_identity embed(const char *command)
{
    shell("%s > section; objcopy -S --add-section .gnu_debugdata=section whole app", command);
    fixture_reset();
    return identify("app");
}

static void test_names_agree_with_gdb(void **state G_GNUC_UNUSED)
{
    require_program("gdb");
    make_mini();
    assert_string_equal(shell("nm -j mini | grep -x 'private\\|exported'"), "private");
    struct module_identity module = embed("xz -c mini");
    static const char *const functions[] = {"private", "complain", "exported", "main"};
    for (size_t i = 0; i < G_N_ELEMENTS(functions); i++) {
        struct span span = symbol_span("whole", functions[i]);
        struct resolved_address answer = resolve_found(&module, span.start + span.size_bytes - 1);
        assert_string_equal(
            answer.levels[0].function,
            shell("gdb -nx -batch -ex 'info symbol %" PRIu64 "' app | cut -d' ' -f1", span.start));
        assert_int_equal(answer.function_start, span.start);
        assert_null(answer.unread);
    }
}

static void assert_unread(const char *command, const char *reason)
{
    struct module_identity module = embed(command);
    struct span private = symbol_span("whole", "private");
    struct resolved_address answer = resolve_found(&module, private.start);
    assert_unnamed(&answer, "app", private.start);
    assert_string_equal(answer.unread ?: "", reason);
    assert_true(has_chain(&module, symbol_span("whole", "exported"), "exported"));
}

static void test_bad_sections_are_said(void **state G_GNUC_UNUSED)
{
    const char *damaged = "section .gnu_debugdata is damaged, or is not an ELF file packed by xz";
    make_mini();
    assert_unread("xz -c mini | head -c -30", damaged);
    assert_unread("gzip -c mini", damaged);
    assert_unread("xz -c kept", damaged);
    assert_unread("xz -c < /dev/null", damaged);
    shell("head -c 8M /dev/zero | xz -0 > zeros");
    assert_unread("{ xz -c mini; cat $(yes zeros | head -32); }",
                  "section .gnu_debugdata needs over 256 MiB to expand");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SYMBOLS_TEST(test_names_agree_with_gdb),
        SYMBOLS_TEST(test_bad_sections_are_said),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

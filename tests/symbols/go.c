/* A stripped Go program is named as it was by its DWARF. */
#include "fixture.h"

static void a_stripped_go_program_keeps_names_lines_and_inlined_calls(G_GNUC_UNUSED void **state)
{
    require_program("go");
    shell("GOCACHE=%s CGO_ENABLED=0 go build -o whole %s && strip -o bare whole", GO_CACHE,
          GO_SUBJECT);
    struct module_identity whole = identify("whole");
    struct module_identity bare = identify("bare");
    struct span span = symbol_span("whole", "main.main");
    size_t inlined = 0;
    for (uint64_t address = span.start; address < span.start + span.size_bytes; address++) {
        struct resolved_address wanted = resolve_found(&whole, address);
        struct resolved_address got = resolve_found(&bare, address);
        assert_int_equal(got.function_start, span.start);
        assert_int_equal(got.level_count, wanted.level_count);
        for (size_t i = 0; i < got.level_count; i++) {
            assert_string_equal(got.levels[i].function, wanted.levels[i].function);
            assert_string_equal(got.levels[i].file, wanted.levels[i].file);
            assert_int_equal(got.levels[i].line, wanted.levels[i].line);
        }
        inlined += got.level_count > 1;
    }
    assert_true(inlined > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SYMBOLS_TEST(a_stripped_go_program_keeps_names_lines_and_inlined_calls),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

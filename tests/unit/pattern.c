/* Which names the patterns of --focus and --hide match. */
#include "tool/recording/pattern.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#define PATTERNS(...) ((const char *const[]){__VA_ARGS__, NULL})

static void expect(enum name_owner owner, const char *name, const char *const *patterns,
                   bool matches)
{
    g_autoptr(GPtrArray) spellings = spellings_new(owner, name);
    for (; *patterns; patterns++) {
        struct pattern *pattern = pattern_new(*patterns);
        if (pattern_matches(pattern, owner, spellings) != matches)
            fail_msg("'%s' %s '%s'", *patterns, matches ? "misses" : "matches", name);
        pattern_free(pattern);
    }
}

static void check(enum name_owner owner, const char *name, const char *const *hits,
                  const char *const *misses)
{
    expect(owner, name, hits, true);
    expect(owner, name, misses, false);
}

static void parameters_and_scopes_may_be_left_out(void **state)
{
    (void)state;
    check(NAME_OF_FUNCTION, "app::Codec::encode(char const*) const",
          PATTERNS("encode", " ENCODE\r\n", "\u00a0encode", "Codec::encode", "app::*", "enc?de",
                   "encode(char const *)", "encode(char const*) const", "encode(*)",
                   "Function : encode"),
          PATTERNS("code", "enc", "app::encode", "encode(int)", "Codec", "module:encode",
                   "file:encode"));
    check(NAME_OF_FUNCTION, "put(char*, int)", PATTERNS("put(char*, int)", "put(char*,*)"),
          PATTERNS("put(char*)", "int"));
    check(NAME_OF_FUNCTION, "file::open", PATTERNS("file::open"), PATTERNS("file:open"));
    check(NAME_OF_FUNCTION, "Größe", PATTERNS("GRÖSSE", "gr?sse"), PATTERNS("grosse"));
}

static void template_arguments_may_be_left_out_or_folded(void **state)
{
    (void)state;
    check(NAME_OF_FUNCTION, "std::vector<app::Row<int>, std::allocator<app::Row<int> > >::at",
          PATTERNS("std::vector::at", "std::vector<…>::at", "vector<...>::at", "vector<>::at",
                   "std::*", "at", "vector<app::Row<int>,std::allocator<app::Row<int>>>::at"),
          PATTERNS("app::*", "Row", "vector<int>::at", "allocator"));
    check(NAME_OF_FUNCTION, "sum<std::string>(std::string const&)", PATTERNS("sum", "sum<…>"),
          PATTERNS("std::*"));
}

static void a_name_may_be_typed_as_a_terminal_showed_it(void **state)
{
    (void)state;
    check(NAME_OF_FUNCTION, "app::Codec<char>::encode(int)",
          PATTERNS("…::encode(…)", "...::Codec<...>::encode"), PATTERNS("…::code", "…::app"));
    check(NAME_OF_FUNCTION, "std::operator==<char>", PATTERNS("…::operator==<…>", "operator=="),
          PATTERNS("operator="));
    check(NAME_OF_FUNCTION, "<core::str::Split<P> as core::iter::Iterator>::next",
          PATTERNS("<…::Split<P> as …>::next"), PATTERNS("<…::Lines as …>::next"));
    check(NAME_OF_FUNCTION, "std::panicking::do_call::<app::Job, isize>",
          PATTERNS("…::do_call::<…>", "do_call", "panicking::do_call"), PATTERNS("Job"));
}

static void operators_and_other_languages_keep_their_brackets(void **state)
{
    (void)state;
    check(NAME_OF_FUNCTION, "Less<int>::operator()", PATTERNS("Less::operator()"),
          PATTERNS("operator"));
    check(NAME_OF_FUNCTION, "Row<int>::operator<(Row<int> const&)", PATTERNS("Row::operator<"),
          PATTERNS("Row::operator", "operator<<"));
    check(NAME_OF_FUNCTION, "std::operator< <char>(int)",
          PATTERNS("std::operator< <…>", "operator< <...>(int)", "operator<"),
          PATTERNS("operator<<", "operator<< <…>"));
    check(NAME_OF_FUNCTION, "std::operator<< <char>", PATTERNS("operator<< <…>", "operator<<"),
          PATTERNS("operator<", "operator< <…>"));
    check(NAME_OF_FUNCTION, "<app::Row<T> as core::fmt::Debug>::fmt",
          PATTERNS("fmt", "<app::Row as core::fmt::Debug>::fmt"), PATTERNS("Debug"));
    check(NAME_OF_FUNCTION, "net/http.(*conn).serve", PATTERNS("net/http.(*conn).serve", "net/*"),
          PATTERNS("net/http."));
    check(NAME_OF_FUNCTION, "cut<short<", PATTERNS("cut"), PATTERNS("short", ")", "<", "::"));
}

static void modules_and_files_match_by_the_tail_of_their_path(void **state)
{
    (void)state;
    check(NAME_OF_MODULE, "/usr/lib/x86_64-linux-gnu/libc.so.6",
          PATTERNS("libc", "LIBC.so", "libc.so.6", "module: libc", "/usr/lib/*", "/usr/lib/",
                   "/lib/x86_64-linux-gnu/libc.so.6", "/usr/lib/x86_64-linux-gnu/libc.so.6"),
          PATTERNS("lib", "c", "libc.so.5", "function:libc", "/opt/libc.so.6"));
    check(NAME_OF_MODULE, "[kernel]", PATTERNS("kernel", "[kernel]"), PATTERNS("k"));
    check(NAME_OF_FILE, "/home/me/my app/build/../src/parse.c",
          PATTERNS("parse.c", "src/parse.c", "./src/parse.c", "../src/parse.c", "*.C", "src/",
                   "my app/src/parse.c", "file:parse.*"),
          PATTERNS("parse", "arse.c", "lib/parse.c", "module:parse.c"));
}

static void a_blank_pattern_is_none(void **state)
{
    (void)state;
    assert_null(pattern_new(" \t"));
    assert_null(pattern_new("module: "));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(parameters_and_scopes_may_be_left_out),
        cmocka_unit_test(template_arguments_may_be_left_out_or_folded),
        cmocka_unit_test(a_name_may_be_typed_as_a_terminal_showed_it),
        cmocka_unit_test(operators_and_other_languages_keep_their_brackets),
        cmocka_unit_test(modules_and_files_match_by_the_tail_of_their_path),
        cmocka_unit_test(a_blank_pattern_is_none),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
